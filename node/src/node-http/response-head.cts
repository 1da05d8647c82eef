// What Node's `writeHead` is given.

export function hasNoBody(method: string | undefined, status: number): boolean {
  return method === "HEAD" || [204, 205, 304].includes(status);
}

/** Headers come as an object, as a list of pairs, or as each name followed by its value. */
export function pairsOf(headers: unknown): [string, unknown][] {
  if (typeof headers !== "object" || headers === null) return [];
  if (!Array.isArray(headers)) return Object.entries(headers);
  if (Array.isArray(headers[0])) return headers as [string, unknown][];
  return headers.flatMap((name, at): [string, unknown][] => (at % 2 === 0 ? [[name, headers[at + 1]]] : []));
}
