// CORS middleware sets `Access-Control-Expose-Headers` whole, and Fastify does so with every header.
// Without our items in it, a page can't read the limit headers.

import type { ServerResponse } from "node:http";

import { addToLists, type HeaderLines } from "../header-lines.cjs";
import { adoptHeaders } from "./response-head.cjs";

const kept = new WeakMap<ServerResponse, HeaderLines>();

/** Adds our items to the lists again as the head is written. */
export function keepInLists(res: ServerResponse, headers: HeaderLines): void {
  const isWrapped = kept.has(res);
  kept.set(res, headers);
  if (isWrapped) return;
  const { writeHead } = res;
  res.writeHead = function (this: ServerResponse, status: number, ...rest: unknown[]) {
    if (this.headersSent) return Reflect.apply(writeHead, this, [status, ...rest]);
    const reason = adoptHeaders(this, rest);
    addToLists(this, kept.get(res) ?? headers);
    return Reflect.apply(writeHead, this, [status, ...reason]);
  } as typeof writeHead;
}
