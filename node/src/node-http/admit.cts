// Ties a decision to Node's own request and response, which Express, Fastify and Nest all stand on.

import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";

import type { Account } from "../account.cjs";
import type { Refusal } from "../addon.cjs";
import { whenClosed } from "../closing.cjs";
import { latest } from "../decisions.cjs";
import { type Engine, type MaybePromise, then } from "../engine.cjs";
import { PenstockError, warnOnce } from "../errors.cjs";
import { decide, type Exchange, type Particulars, UnreadBody } from "../exchange.cjs";
import { field } from "../fields.cjs";
import { removeHeaders, setHeaders } from "../header-lines.cjs";
import { linger } from "../lingering.cjs";
import { addCorsToHead } from "./cors.cjs";
import { closeBeforeLastByte } from "./last-byte.cjs";
import { readUsage } from "./response-usage.cjs";

/**
 * Decides a request, sets the limit headers, and settles when the response is written or the client
 * leaves. It builds on any earlier call for the same request. Sending a refusal is left to the caller.
 */
export function admit(
  engine: Engine,
  req: IncomingMessage,
  res: ServerResponse,
  particulars: Particulars,
): MaybePromise<Exchange> {
  const { url, client, attrs, route, tier, also, body, isEarly } = particulars;
  const method = field(req, "method") ?? "GET";
  const headers = field(req, "headers");
  // Only HTTP/2 has this header.
  const hasBody = headers?.[":method"] !== undefined && announcesBody(req);
  const peer = peerOf(field(req, "socket"));
  const after = latest.get(req);
  const whenLeft = (leave: () => void): (() => void) => whenOver(req, res, leave);
  const described = { method, url, headers, peer, client, attrs, route, tier, also, body, isEarly, hasBody, after, whenLeft };
  return then(decide(engine, described), tie, req, res, after);
}

function tie(exchange: Exchange, req: IncomingMessage, res: ServerResponse, after: Exchange | undefined): Exchange {
  showDecision(req, res, exchange);
  if (exchange.account !== undefined) followUsage(exchange.account, req, res, after?.account === undefined);
  follow(exchange, req, res);
  return exchange;
}

/** Makes it the request's latest, and puts its headers in place of an earlier one's. */
export function showDecision(req: IncomingMessage, res: ServerResponse, exchange: Exchange): void {
  const earlier = latest.replace(req, exchange);
  try {
    if (earlier !== undefined) removeHeaders(res, earlier.headers);
    if (setHeaders(res, exchange.headers)) addCorsToHead(res, exchange.headers);
  } catch (error) {
    // Asking first would slow every request.
    if (!res.headersSent) throw error;
  }
}

export function sendRefusal(res: ServerResponse, refusal: Refusal): void {
  res.statusCode = refusal.status;
  res.setHeader("Content-Type", refusal.contentType);
  res.setHeader("Content-Length", Buffer.byteLength(refusal.body));
  res.end(refusal.body);
}

/** For `Particulars.body`. `holder` is the object that the framework's parsers give a `body`. */
export function parsedBody(req: IncomingMessage, holder: { body?: unknown }): unknown {
  const { body } = holder;
  if (!announcesBody(req) || (req.readableEnded && body !== undefined)) return body;
  // Serverless hosts hand a body over without reading the stream. Express 4's parsers leave `{}` where they pass.
  if (body && (typeof body === "string" || ArrayBuffer.isView(body) || Object.keys(body).length > 0)) return body;
  return new UnreadBody(() => {
    const cause = "a tier reads a `body:` part, but the body has not been parsed";
    const message = `${cause}. Mount the limiter after every parser of this route's bodies`;
    warnOnce("PENSTOCK_BODY_NOT_PARSED", message);
    // Where a parser has passed it over, the client may simply have sent the wrong type.
    return Object.assign(new PenstockError(message), { statusCode: "body" in holder ? 415 : 500 });
  });
}

function announcesBody(req: IncomingMessage): boolean {
  const { stream } = req as { stream?: { endAfterHeaders: boolean } };
  if (stream !== undefined) return !stream.endAfterHeaders;
  return req.headers["transfer-encoding"] !== undefined || Number(req.headers["content-length"]) > 0;
}

/** Whoever is at the other end of a Unix socket is on this machine, as a proxy on loopback is. */
export function peerOf(socket: Socket | undefined): string {
  const address = socket?.remoteAddress;
  if (address !== undefined) return address;
  if (socket?.destroyed !== true && socket?.localAddress === undefined) return "127.0.0.1";
  // Hanging up at once must not get a request past its address's limits.
  throw Object.assign(new PenstockError("the client left before its address was read"), { statusCode: 400 });
}

function follow(exchange: Exchange, req: IncomingMessage, res: ServerResponse): void {
  const { engine, awaitsStatus, holdsSlot, refusal } = exchange;
  const listen = (): void => {
    whenOver(req, res, () => void exchange.close(field(res, "headersSent") ? field(res, "statusCode") : undefined));
  };
  if (!awaitsStatus && !holdsSlot && !engine.timesResponses && refusal === undefined) return linger({ exchange, res, listen });
  listen();
  if (refusal !== undefined || exchange.ticket === 0) return;
  if (awaitsStatus) settleBeforeHeaders(exchange, res);
  const mayRefund = awaitsStatus && engine.isShared && engine.summary.tiers.some(({ hasCount }) => hasCount);
  if (holdsSlot || mayRefund) closeBeforeLastByte(exchange, req, res);
}

function followUsage(account: Account, req: IncomingMessage, res: ServerResponse, isFirst: boolean): void {
  for (const [name, value] of account.limitEncodings(req.headers["accept-encoding"]?.toString())) req.headers[name] = value ?? undefined;
  if (isFirst) whenOver(req, res, readUsage(req, res));
}

/** Calls `listener` once the response has been sent or the client has left. It may call it twice. Returns what undoes this. */
function whenOver(req: IncomingMessage, res: ServerResponse, listener: () => void): () => void {
  // A request whose body was abandoned has let go of its socket.
  const socket = field(req, "socket") ?? res.socket;
  if (socket?.destroyed || (field(res, "headersSent") && res.closed)) return (listener(), () => {});
  // A test's stand-in may have no events.
  const on = field(res, "on");
  if (on === undefined) return () => {};
  on.call(res, "close", listener);
  if (field(res, "socket") !== null || typeof socket?.once !== "function") return () => void res.off("close", listener);
  // A response that is queued behind another never hears that its connection has closed.
  const forget = whenClosed(socket, listener);
  res.on("close", forget);
  return () => (forget(), void res.off("close", listener).off("close", forget));
}

function settleBeforeHeaders(exchange: Exchange, res: ServerResponse): void {
  const { writeHead } = res;
  res.writeHead = function (this: ServerResponse, ...given: Parameters<typeof writeHead>) {
    if (!this.headersSent && exchange.ticket !== 0) {
      void exchange.settle(given[0]);
      setHeaders(this, exchange.headers);
    }
    return writeHead.apply(this, given);
  } as typeof writeHead;
}
