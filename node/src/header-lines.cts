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
  /** Whether others add to it too. */
  isList: boolean;
}

const names: Name[] = [];

function nextName(lines: Lines): Name {
  const number = lines.number();
  return (names[number] ??= describe(addon().headerName(number)));
}

function describe(name: string): Name {
  return {
    spelling: name.replace(/\b[a-z]/g, (letter) => letter.toUpperCase()).replace("Ratelimit", "RateLimit"),
    isList: name === "vary" || name === "access-control-expose-headers",
  };
}

/** Returns whether a list is among them. */
export function setHeaders(res: ServerResponse, text: HeaderLines): boolean {
  const setHeader = field(res, "setHeader");
  let hasList = false;
  for (const lines = new Lines(text); lines.hasMore; ) {
    const { spelling, isList } = nextName(lines);
    const value = lines.next();
    if (isList) hasList = true;
    else setHeader.call(res, spelling, value);
  }
  if (hasList) addToLists(res, text);
  return hasList;
}

export function addToLists(res: ServerResponse, text: HeaderLines): void {
  for (const lines = new Lines(text); lines.hasMore; ) {
    const { spelling, isList } = nextName(lines);
    const value = lines.next();
    if (isList) res.setHeader(spelling, merged(res.getHeader(spelling)?.toString(), value));
  }
}

function merged(earlier: string | null | undefined, ours: string): string {
  if (!earlier) return ours;
  const listed = earlier.toLowerCase().split(",").map((item) => item.trim());
  return [earlier, ...ours.split(", ").filter((item) => !listed.includes(item.toLowerCase()))].join(", ");
}

export function removeHeaders(res: ServerResponse, text: HeaderLines): void {
  for (const lines = new Lines(text); lines.hasMore; lines.next()) {
    const { spelling, isList } = nextName(lines);
    if (!isList) res.removeHeader(spelling);
  }
}

export function setFetchHeaders(headers: Headers, text: HeaderLines): void {
  for (const lines = new Lines(text); lines.hasMore; ) {
    const { spelling, isList } = nextName(lines);
    const value = lines.next();
    headers.set(spelling, isList ? merged(headers.get(spelling), value) : value);
  }
}
