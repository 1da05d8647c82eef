// Decides and settles one HTTP request, in any framework. For Node's own `req` and `res`, see node-http/.

import { Account } from "./account.cjs";
import {
  AWAITS_STATUS,
  HAS_BODY,
  HOLDS_SLOT,
  IS_BODY_PARSED,
  IS_EARLY,
  IS_TIMED,
  MAY_ASK_FOR_BODY,
  NOTHING,
  type Refusal,
  type Reply,
} from "./addon.cjs";
import { type Attrs, keyParts } from "./arguments.cjs";
import { type Engine, type MaybePromise, then, type WhenLeft } from "./engine.cjs";
import { PenstockError } from "./errors.cjs";
import type { HeaderLines } from "./header-lines.cjs";
import { Lines } from "./lines.cjs";
import { takeEndedTicket } from "./lingering.cjs";
import { Packet } from "./packet.cjs";

/** What an adapter knows of a request besides its head. */
export interface Particulars {
  /** The target as the client sent it, before any mount path was taken off. */
  url: string;
  /** The client that the framework names, where it trusts proxies and the policy names none. */
  client?: string;
  attrs?: Attrs | null;
  /** The framework's own pattern, for a `route` key part. It must hold nothing that the client chooses. */
  route?: string;
  /** The one tier to apply, in place of the policy's. */
  tier?: string;
  /** Tiers to apply beside the policy's. They displace a `fallback` tier. */
  also?: string[];
  /** Another decision will follow, so tiers whose body or `attr:` parts aren't here yet are left to it. */
  isEarly?: boolean;
  /**
   * Called only if the body matters. It gives bytes or text as they were sent, or what the framework
   * has parsed them to, or an `UnreadBody`. Without it the body is empty.
   */
  body?: () => MaybePromise<unknown>;
}

export interface Described extends Particulars {
  method: string;
  /** By lower-case name, as the application sees them. */
  headers: Record<string, string | string[] | number | undefined>;
  /** The address of the connection's other end. */
  peer: string;
  /** Whether a body follows though no header announces one, as in HTTP/2. */
  hasBody?: boolean;
  /** An earlier decision on the same request, still open. No counter is then charged twice. */
  after?: Exchange;
  /** So that a request that waits for its turn spends nothing once its client has gone. */
  whenLeft: WhenLeft;
}

/** A body that is out of reach. `error` is thrown if a tier's key is in it. */
export class UnreadBody {
  constructor(readonly error: () => Error) {}
}

/** Where the client stands in the tier that the headers show. */
export interface RateLimitInfo {
  limit: number;
  remaining: number;
  used: number;
  resetTime: Date;
}

/** A decision on a request. Whether it was allowed or not, `close` must be called. */
export class Exchange {
  /** They include what earlier decisions would send. */
  headers: HeaderLines;
  readonly refusal: Refusal | undefined;
  /** Whether `settle` must be told the status, before the headers are sent. */
  readonly awaitsStatus: boolean;
  readonly holdsSlot: boolean;
  /** Where a policy of this request has a `[usage.NAME]`. Its `end` must be called too. */
  readonly account: Account | undefined;
  /** 0 once it is closed. */
  ticket: number;
  #standing: RateLimitInfo | string;
  #settling: MaybePromise<unknown> | undefined;
  #forget: (() => void) | undefined;

  /** `decided` is as crates/penstock-node/src/decided.rs writes it. */
  constructor(
    readonly engine: Engine,
    decided: string,
    after: Exchange | undefined,
  ) {
    const lines = new Lines(decided);
    this.ticket = lines.number();
    const flags = lines.number();
    this.awaitsStatus = (flags & AWAITS_STATUS) !== 0;
    this.holdsSlot = (flags & HOLDS_SLOT) !== 0;
    this.#standing = lines.next();
    const refusal = lines.next();
    this.refusal = refusal === "" ? undefined : (JSON.parse(refusal) as Refusal);
    this.headers = lines.rest();
    const native = engine.summary.hasUsage || after?.account ? engine.native.account(this.ticket) : null;
    this.account = native === null ? undefined : new Account(engine, native, after?.account);
  }

  get rateLimit(): RateLimitInfo | undefined {
    if (typeof this.#standing !== "string") return this.#standing;
    if (this.#standing === "") return undefined;
    const [limit, remaining, used, resetsAt] = this.#standing.split(" ").map(Number);
    return (this.#standing = { limit, remaining, used, resetTime: new Date(resetsAt) });
  }

  /** Brings `headers` up to date with what has been settled. */
  currentHeaders(): HeaderLines {
    return (this.headers = this.engine.native.headers(this.ticket) ?? this.headers);
  }

  /** Settles by the response's status, once, and brings `headers` up to date. It never rejects. */
  settle(status: number): MaybePromise<unknown> {
    const { engine, ticket } = this;
    if (this.awaitsStatus && ticket !== 0 && this.#settling === undefined) {
      this.#settling = engine.askNow(() => engine.native.settle(ticket, validStatus(status)));
      this.currentHeaders();
    }
    return this.#settling;
  }

  /**
   * Frees its slots. Give the status if a response was sent. With Redis, a response that waits for the
   * result lets the client's next request find its refund and its slot on every node. It never rejects.
   */
  close(status?: number): MaybePromise<unknown> {
    const { engine, ticket } = this;
    if (ticket === 0) return undefined;
    const settling = status === undefined ? this.#settling : this.settle(status);
    this.ticket = 0;
    this.#forget?.();
    const releasing = engine.release(ticket, validStatus(status));
    return settling === undefined ? releasing : then(settling, () => releasing);
  }

  /** For a response whose end may never be announced. */
  closeWhenCollected(): void {
    this.#forget ??= this.engine.releaseWhenCollected(this, this.ticket);
  }
}

function validStatus(status: number | undefined): number | undefined {
  const number = Number(status);
  return number >= 100 && number <= 999 ? Math.trunc(number) : undefined;
}

/** Throws, or rejects, where the application is at fault. A refusal is an `Exchange` too. */
export function decide(engine: Engine, request: Described): MaybePromise<Exchange> {
  const mayAskForBody = !request.isEarly || request.body !== undefined;
  return then(ask(engine, request, mayAskForBody ? MAY_ASK_FOR_BODY : 0), withBodyIfAsked, engine, request);
}

function withBodyIfAsked(decided: string, engine: Engine, request: Described): MaybePromise<Exchange> {
  if (decided !== NOTHING) return exchangeOf(engine, request, decided);
  return then(request.body?.(), (body) => {
    const unread = body instanceof UnreadBody ? body : undefined;
    const asked = unread ? ask(engine, request, 0) : askWithBody(engine, request, body);
    return then(asked, (decided) => exchangeOf(engine, request, decided, unread));
  });
}

function exchangeOf(engine: Engine, request: Described, decided: string, unread?: UnreadBody): Exchange {
  const exchange = new Exchange(engine, decided, request.after);
  if (exchange.refusal?.reason !== "bad_call") return exchange;
  void exchange.close();
  exchange.account?.end(false);
  throw unread?.error() ?? new PenstockError(exchange.refusal.detail ?? "");
}

function askWithBody(engine: Engine, request: Described, body: unknown): MaybePromise<string> {
  if (body === undefined || typeof body === "string") return ask(engine, request, 0, Buffer.from(body ?? ""));
  if (ArrayBuffer.isView(body)) return ask(engine, request, 0, Buffer.from(body.buffer, body.byteOffset, body.byteLength));
  const json = JSON.stringify(body, (_, value: unknown) => (typeof value === "bigint" ? String(value) : value));
  return ask(engine, request, IS_BODY_PARSED, Buffer.from(json));
}

function ask(engine: Engine, request: Described, flags: number, body?: Buffer): MaybePromise<string> {
  const attrs = request.attrs === undefined || request.attrs === null ? undefined : keyParts("attrs", request.attrs).flat();
  flags |= (request.isEarly ? IS_EARLY : 0) | (request.hasBody ? HAS_BODY : 0) | (engine.timesResponses ? IS_TIMED : 0);
  return engine.askText(() => send(engine, request, flags, attrs, body), request.whenLeft);
}

/** In the order in which crates/penstock-node/src/incoming.rs reads. */
function send(engine: Engine, request: Described, flags: number, attrs: string[] | undefined, body: Buffer | undefined): Reply {
  const packet = new Packet().number(request.after?.ticket ?? 0);
  for (let ended; (ended = takeEndedTicket()) !== 0; ) packet.number(ended);
  packet.number(0).number(flags).text(request.method).text(String(request.url)).text(request.peer).text(request.client);
  packet.text(request.route).text(request.tier).list(request.also).list(attrs);
  const { headers } = request;
  for (const name in headers) {
    if (!engine.readsHeader(name)) continue;
    const value = headers[name] ?? [];
    for (const line of Array.isArray(value) ? value : [value]) packet.text(name).text(String(line));
  }
  const { bytes } = packet.text(undefined);
  return body === undefined ? engine.decide(bytes) : engine.decide(bytes, body);
}
