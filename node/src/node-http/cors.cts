// Our CORS headers wait until the head is written. CORS middleware and Fastify would replace our items in
// the lists, and a refusal's grant must not outlast it where the application answers after all.

import type { ServerResponse } from "node:http";

import { type HeaderLines, setCorsHeaders } from "../header-lines.cjs";
import { adoptHeaders, isBadCall } from "./response-head.cjs";

const pending = new WeakMap<ServerResponse, HeaderLines>();

/** A later call takes the place of an earlier one. */
export function addCorsToHead(res: ServerResponse, headers: HeaderLines): void {
  const isWrapped = pending.has(res);
  pending.set(res, headers);
  if (isWrapped) return;
  const { writeHead } = res;
  res.writeHead = function (this: ServerResponse, status: number, ...rest: unknown[]) {
    if (isBadCall(this, status)) return Reflect.apply(writeHead, this, [status, ...rest]);
    const reason = adoptHeaders(this, rest);
    setCorsHeaders(this, pending.get(res) ?? headers, status >= 400);
    return Reflect.apply(writeHead, this, [status, ...reason]);
  } as typeof writeHead;
}
