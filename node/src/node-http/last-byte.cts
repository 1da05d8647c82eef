// Closes a decision before the client has its whole response. Or else the client's next request could
// come before the slot is free, or reach another node before Redis has the refund.

import type { IncomingMessage, ServerResponse } from "node:http";

import { then } from "../engine.cjs";
import type { Exchange } from "../exchange.cjs";
import { holdOutput } from "./held-output.cjs";
import { hasNoBody, pairsOf } from "./response-head.cjs";

export function closeBeforeLastByte(exchange: Exchange, req: IncomingMessage, res: ServerResponse): void {
  const { writeHead, flushHeaders, write, end } = res;
  let written = 0;
  let lengthInHead: unknown;
  const length = (): number => Number(lengthInHead ?? res.getHeader("content-length"));

  const sendLast = <T,>(send: () => T): T => {
    const resume = exchange.engine.isShared ? holdOutput(res) : () => {};
    try {
      return send();
    } finally {
      void then(exchange.close(res.statusCode), resume);
    }
  };

  res.writeHead = function (this: ServerResponse, ...given: Parameters<typeof writeHead>) {
    // `getHeader` doesn't always show these.
    lengthInHead = pairsOf(given.at(-1)).find(([name]) => /^content-length$/i.test(name))?.[1];
    const send = (): ServerResponse => writeHead.apply(this, given);
    // HTTP/2 sends the head at once, and ends such a reply with it.
    return req.httpVersionMajor === 2 && hasNoBody(req.method, given[0]) ? sendLast(send) : send();
  } as typeof writeHead;

  res.flushHeaders = function (this: ServerResponse) {
    const send = (): void => flushHeaders.call(this);
    return hasNoBody(req.method, this.statusCode) || length() === 0 ? sendLast(send) : send();
  };

  // A client that was told the length doesn't wait for `end`, which a piped file calls only after another read.
  res.write = function (this: ServerResponse, ...given: Parameters<typeof write>) {
    const [chunk, encoding] = given;
    if (length() > 0 && (typeof chunk === "string" || ArrayBuffer.isView(chunk))) {
      written += Buffer.byteLength(chunk as string, typeof encoding === "string" ? encoding : undefined);
    }
    const send = (): boolean => write.apply(this, given);
    return written >= length() ? sendLast(send) : send();
  } as typeof write;

  res.end = function (this: ServerResponse, ...given: Parameters<typeof end>) {
    return sendLast(() => end.apply(this, given));
  } as typeof end;
}
