// Shows the engine one of Node's responses as it is written, for the tiers that have `spends`.

import type { IncomingMessage, ServerResponse } from "node:http";

import type { Account } from "../account.cjs";
import { latest } from "../decisions.cjs";
import { setHeaders } from "../header-lines.cjs";
import { adoptHeaders, hasNoBody, isBadCall, pairsOf } from "./response-head.cjs";

/** Call it once for a request. The latest decision covers the earlier ones. Returns what to call if the client leaves. */
export function readUsage(req: IncomingMessage, res: ServerResponse): () => void {
  const { writeHead, write, addTrailers, end } = res;
  let account: Account | undefined;
  let trailers: [string, unknown][] | undefined;
  let [isEnding, hasBody] = [false, true];

  res.writeHead = function (this: ServerResponse, status: number, ...rest: unknown[]) {
    const exchange = latest.get(req);
    if (isBadCall(this, status) || exchange?.account === undefined || exchange.refusal !== undefined) {
      return Reflect.apply(writeHead, this, [status, ...rest]);
    }
    const reason = adoptHeaders(this, rest);
    [account, hasBody] = [exchange.account, !hasNoBody(req.method, status)];
    for (const [name, value] of account.readHead(Number(status), Object.entries(this.getHeaders()))) {
      if (value === null) this.removeHeader(name);
      else this.setHeader(name, value);
    }
    setHeaders(this, exchange.currentHeaders());
    return Reflect.apply(writeHead, this, [status, ...reason]);
  } as typeof writeHead;

  res.write = function (this: ServerResponse, ...given: Parameters<typeof write>) {
    const hasRoom = write.apply(this, given);
    // On HTTP/2, `end` writes its own chunk.
    if (hasBody && !isEnding) account?.feed(given[0], given[1]);
    return hasRoom;
  } as typeof write;

  // They may come before the head.
  res.addTrailers = (given) => void (trailers = pairsOf(given));

  res.end = function (this: ServerResponse, ...given: Parameters<typeof end>) {
    if (trailers !== undefined) {
      if (!this.headersSent) this.writeHead(this.statusCode);
      const hidden = account?.readTrailers(trailers).map(([name]) => name) ?? [];
      const shown = trailers.filter(([name]) => !hidden.includes(name.toLowerCase()));
      addTrailers.call(this, Object.fromEntries(shown) as Record<string, string>);
      trailers = undefined;
    }
    isEnding = true;
    try {
      const result = end.apply(this, given);
      if (hasBody) account?.feed(given[0], given[1]);
      account?.end(true);
      return result;
    } finally {
      isEnding = false;
    }
  } as typeof end;

  return () => latest.get(req)?.account?.end(false);
}
