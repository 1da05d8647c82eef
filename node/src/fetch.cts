import { isIP } from "node:net";

import type { Changes, Refusal } from "./addon.cjs";
import { type Attrs, checkFunctions, checkOptions, isSkip, mustBe } from "./arguments.cjs";
import { latest, skipped } from "./decisions.cjs";
import { engineOf, type MaybePromise } from "./engine.cjs";
import { ClientLeft, PenstockError } from "./errors.cjs";
import { decide, type Exchange } from "./exchange.cjs";
import { BodyTooLong, copyOfBody, hasBytes, LONGEST_BODY, LONGEST_PROMPT, watched } from "./fetch/bodies.cjs";
import { setFetchHeaders } from "./header-lines.cjs";
import type { Limiter } from "./limiter.cjs";
import type { Tier } from "./policy.cjs";
import { reportNoTiers } from "./unmatched.cjs";

/** `Rest` is whatever else the server hands a handler, such as Hono's `env`. */
export interface LimitOptions<In extends Request, Rest extends unknown[]> {
  /** The address that the request came from. If it is a proxy that the policy trusts, the client is found behind it. */
  address: (request: In, ...rest: Rest) => MaybePromise<string | null | undefined>;
  /** The one tier to apply, whatever its `routes`: its name, or the tier itself. Default: every tier that isn't `manual`. */
  tier?: string | Tier;
  /** The values of `attr:` key parts. */
  attrs?: (request: In, ...rest: Rest) => MaybePromise<Attrs | undefined>;
  /** Lets a request pass uncounted and unscreened. */
  skip?: (request: In, ...rest: Rest) => MaybePromise<boolean | undefined>;
  /** Answers a request that is turned away. The limit headers are added. */
  onRefusal?: (request: In, refusal: Refusal) => MaybePromise<Response>;
}

/** Wraps a `Request` → `Response` handler. Wrapped twice, it charges no counter twice for one `Request`. */
export function limit<In extends Request, Rest extends unknown[]>(
  limiter: Limiter,
  handler: (request: In, ...rest: Rest) => MaybePromise<Response>,
  options: LimitOptions<In, Rest>,
): (request: In, ...rest: Rest) => Promise<Response> {
  const engine = engineOf(limiter);
  if (typeof handler !== "function") throw mustBe("the handler", "a function", handler);
  checkOptions("limit", options, ["address", "tier", "attrs", "skip", "onRefusal"]);
  checkFunctions(options, ["attrs", "skip", "onRefusal"]);
  const { address, attrs, skip, onRefusal = refusalResponse } = options;
  if (typeof address !== "function") throw mustBe("`address`", "a function, since a Request has no address", address);
  const tier = options.tier === undefined ? undefined : engine.attach(options.tier);
  if (tier === undefined) reportNoTiers(engine);

  return async (request, ...rest) => {
    if (isSkip(await skip?.(request, ...rest))) return (skipped.add(request), handler(request, ...rest));
    const { method, url } = request;
    let exchange: Exchange;
    try {
      exchange = await decide(engine, {
        method,
        url,
        tier,
        headers: Object.fromEntries(request.headers),
        hasBody: method === "OPTIONS" ? await hasBytes(request) : engine.summary.hasUsage && request.body !== null,
        peer: checkedAddress(await address(request, ...rest)),
        attrs: await attrs?.(request, ...rest),
        body: () => copyOfBody(request, engine.summary.hasUsage ? LONGEST_PROMPT : LONGEST_BODY),
        after: latest.get(request),
        whenLeft: (leave) => whenAborted(request.signal, leave),
      });
    } catch (error) {
      if (error instanceof BodyTooLong) return new Response(error.message, { status: 413 });
      if (error instanceof ClientLeft) return new Response(null, { status: error.statusCode });
      throw error;
    }
    latest.replace(request, exchange);
    const { refusal } = exchange;
    return respond(exchange, request, () => (refusal ? onRefusal(request, refusal) : handler(request, ...rest)));
  };
}

function checkedAddress(address: unknown): string {
  if (typeof address === "string" && isIP(address.trim()) !== 0) return address.trim();
  throw new PenstockError("`address` must return one IP address, and did not for this request");
}

function refusalResponse(_: Request, { body, status, contentType }: Refusal): Response {
  return new Response(body, { status, headers: { "content-type": contentType } });
}

function whenAborted(signal: AbortSignal, listener: () => void): () => void {
  if (signal.aborted) listener();
  else signal.addEventListener("abort", listener);
  return () => signal.removeEventListener("abort", listener);
}

async function respond(exchange: Exchange, request: Request, answer: () => MaybePromise<Response>): Promise<Response> {
  const { account, holdsSlot } = exchange;
  const end = (status: number | undefined, isWhole: boolean): unknown => (account?.end(isWhole), exchange.close(status));
  if (holdsSlot || account !== undefined) {
    // A server may drop a response without cancelling its body.
    exchange.closeWhenCollected();
    whenAborted(request.signal, () => void end(undefined, false));
  }
  try {
    if (account !== undefined) limitEncodings(request.headers, account.limitEncodings(request.headers.get("accept-encoding")));
    const response = await answer();
    if (typeof response?.status !== "number") throw mustBe("what the handler returns", "a Response", response);
    const { status, statusText } = response;
    // A network error or an upgrade can't be copied.
    if (status < 200) return (await end(undefined, false), response);
    await exchange.settle(status);
    const headers = new Headers(response.headers);
    // A later decision has read the response and written the headers, for both.
    const isLatest = latest.get(request) === exchange;
    if (isLatest && account !== undefined && exchange.refusal === undefined) {
      change(headers, account.readHead(status, headers));
      exchange.currentHeaders();
    }
    if (isLatest) setFetchHeaders(headers, exchange.headers);
    let { body } = response;
    if ((holdsSlot || account?.wantsBody) && body !== null && request.method !== "HEAD") {
      const length = Number(headers.get("content-length") ?? Infinity);
      body = watched(body, length, (chunk) => account?.feed(chunk), (isWhole) => end(status, isWhole));
    } else {
      await end(status, true);
    }
    return new Response(body, { status, statusText, headers });
  } catch (error) {
    await end(thrownStatus(error), false);
    throw error;
  }
}

function change(headers: Headers, changes: Changes): void {
  for (const [name, value] of changes) {
    if (value === null) headers.delete(name);
    else headers.set(name, value);
  }
}

function limitEncodings(headers: Headers, changes: Changes): void {
  try {
    change(headers, changes);
  } catch {
    // Some servers' are immutable. A response that the engine can't inflate keeps its reservation.
  }
}

/** Frameworks such as Hono answer a thrown error with its `status`. */
function thrownStatus(error: unknown): number {
  const { status } = (error ?? {}) as { status?: unknown };
  return typeof status === "number" ? status : 500;
}
