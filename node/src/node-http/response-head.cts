// What Node's `writeHead` is given.

import type { ServerResponse } from "node:http";

export function hasNoBody(method: string | undefined, status: number): boolean {
  return method === "HEAD" || [204, 205, 304].includes(status);
}

/** Such a call throws, and must leave none of its headers on the error's reply. */
export function isBadCall(res: ServerResponse, status: number): boolean {
  return res.headersSent || !(status >= 100 && status <= 999);
}

/** Sets the headers among the arguments after the status, as `writeHead` would. Returns the other arguments. */
export function adoptHeaders(res: ServerResponse, rest: unknown[]): unknown[] {
  const given = rest.flatMap(pairsOf).filter(([name]) => name);
  // Only a list can repeat a name. Of an object's spellings, the last stands.
  const mayRepeat = rest.some(Array.isArray);
  for (const [name] of given) res.removeHeader(name);
  for (const [name, value] of given) res.setHeader(name, (mayRepeat && res.hasHeader(name) ? [res.getHeader(name), value].flat() : value) as string);
  return rest.filter((reason) => typeof reason === "string");
}

/** Headers come as an object, as a list of pairs, or as each name followed by its value. */
export function pairsOf(headers: unknown): [string, unknown][] {
  if (typeof headers !== "object" || headers === null) return [];
  if (!Array.isArray(headers)) return Object.entries(headers);
  if (Array.isArray(headers[0])) return headers as [string, unknown][];
  return headers.flatMap((name, at): [string, unknown][] => (at % 2 === 0 ? [[name, headers[at + 1]]] : []));
}
