// The limit headers, as the addon gives them.

import type { ServerResponse } from "node:http";

import { addon } from "./addon.cjs";
import { field } from "./fields.cjs";
import { Lines } from "./lines.cjs";

/** For each header, a line with the number of its name and one with its value. */
export type HeaderLines = string;

interface Name {
  /** As Node's other limiters write it, for clients that mind the letter case. */
  spelling: string;
  /** Others add to a list too. A grant lets a page read a refusal. */
  cors: "list" | "grant" | undefined;
}

const CORS: Record<string, Name["cors"]> = {
  vary: "list",
  "access-control-expose-headers": "list",
  "access-control-allow-origin": "grant",
  "access-control-allow-credentials": "grant",
};

const names: Name[] = [];

function nextName(lines: Lines): Name {
  const number = lines.number();
  return (names[number] ??= describe(addon().headerName(number)));
}

function describe(name: string): Name {
  return {
    spelling: name.replace(/\b[a-z]/g, (letter) => letter.toUpperCase()).replace("Ratelimit", "RateLimit"),
    cors: CORS[name],
  };
}

/** All but those of CORS. Returns whether there are any of these. */
export function setHeaders(res: ServerResponse, text: HeaderLines): boolean {
  const setHeader = field(res, "setHeader");
  let hasCors = false;
  for (const lines = new Lines(text); lines.hasMore; ) {
    const { spelling, cors } = nextName(lines);
    const value = lines.next();
    if (cors === undefined) setHeader.call(res, spelling, value);
    else hasCors = true;
  }
  return hasCors;
}

export function setCorsHeaders(res: ServerResponse, text: HeaderLines, mayGrant: boolean): void {
  for (const lines = new Lines(text); lines.hasMore; ) {
    const { spelling, cors } = nextName(lines);
    const value = lines.next();
    if (cors === "list") res.setHeader(spelling, merged(res.getHeader(spelling)?.toString(), value));
    else if (cors === "grant" && mayGrant) res.setHeader(spelling, value);
  }
}

function merged(earlier: string | null | undefined, ours: string): string {
  if (!earlier) return ours;
  const listed = earlier.toLowerCase().split(",").map((item) => item.trim());
  return [earlier, ...ours.split(", ").filter((item) => !listed.includes(item.toLowerCase()))].join(", ");
}

export function removeHeaders(res: ServerResponse, text: HeaderLines): void {
  for (const lines = new Lines(text); lines.hasMore; lines.next()) {
    const { spelling, cors } = nextName(lines);
    if (cors === undefined) res.removeHeader(spelling);
  }
}

export function setFetchHeaders(headers: Headers, text: HeaderLines): void {
  for (const lines = new Lines(text); lines.hasMore; ) {
    const { spelling, cors } = nextName(lines);
    const value = lines.next();
    headers.set(spelling, cors === "list" ? merged(headers.get(spelling), value) : value);
  }
}
