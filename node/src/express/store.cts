import type { Answered } from "../addon.cjs";
import { checkOptions, keyText, mustBe, wholeNumber } from "../arguments.cjs";
import { type Call, type Engine, engineOf } from "../engine.cjs";
import { PenstockError, STORE_IS_DOWN } from "../errors.cjs";
import type { Limiter } from "../limiter.cjs";

export interface StoreOptions {
  limiter: Limiter;
  /** Names its counters, as a tier's name does. Each `rateLimit()` needs its own. */
  name: string;
}

interface Hits {
  totalHits: number;
  resetTime: Date;
}

/** express-rate-limit never tells its store the limit, so the tier has one that nothing reaches. */
const LIMIT = 1_000_000_000;
/** The units of a hit. One odd unit keeps a window open once all its hits are taken back, as the host's own store does. */
const HIT = 2;

/** A store for express-rate-limit, which keeps its own counting rules and headers. */
export class PenstockStore {
  readonly prefix: string;
  readonly localKeys: boolean;
  readonly #engine: Engine;
  readonly #name: string;
  #windowMs: number | undefined;
  #takesHitsBack = false;
  #failure: unknown;

  constructor(options: StoreOptions) {
    checkOptions("PenstockStore", options, ["limiter", "name"]);
    const { limiter, name } = options;
    if (typeof name !== "string") throw mustBe("`name`", "text", name);
    this.#engine = engineOf(limiter);
    // The window comes with each call, so that a bad name is thrown here, where the host can't swallow it.
    this.#name = this.#engine.attach({ name, limit: LIMIT, window: "60s", key: "attr:key" });
    this.prefix = `${name}:`;
    this.localKeys = !this.#engine.isShared;
  }

  init(options: { windowMs: number; skipFailedRequests?: boolean; skipSuccessfulRequests?: boolean }): void {
    this.#takesHitsBack = Boolean(options.skipFailedRequests || options.skipSuccessfulRequests);
    try {
      this.#windowMs = wholeNumber("`windowMs`", options.windowMs, 1, 366 * 86_400_000);
      // Memory turns down a window that a restart would forget, and says so at once.
      if (this.localKeys) void this.#engine.askNow(() => this.#engine.native.peek(JSON.stringify(this.#call("-"))));
    } catch (error) {
      throw (this.#failure = error);
    }
  }

  async increment(key: string): Promise<Hits> {
    const call = this.#call(key);
    const recorded = await this.#engine.charge("record", call);
    if (this.#takesHitsBack && recorded.used === HIT) await this.#engine.charge("record", { ...call, cost: 1 });
    // An outage refuses no record, so a peek says whether it refuses requests.
    const hits = this.#hits(recorded.used === null ? await this.#engine.charge("peek", call) : recorded);
    return { ...hits, totalHits: Math.max(hits.totalHits, 1) };
  }

  async get(key: string): Promise<Hits | undefined> {
    const hits = this.#hits(await this.#engine.charge("peek", this.#call(key)));
    return hits.totalHits === 0 ? undefined : hits;
  }

  decrement(key: string): Promise<void> {
    return this.#engine.giveBack(this.#call(key));
  }

  /** `rateLimit()` only logs what `init` throws, and then reads this. Otherwise `passOnStoreError` would let every request pass. */
  get resetKey(): (key: string) => Promise<void> {
    if (this.#failure !== undefined) throw this.#failure;
    return (key) => this.#engine.reset(this.#call(key));
  }

  #call(key: string): Call {
    if (this.#windowMs === undefined) throw new PenstockError("PenstockStore has not been given a valid `windowMs`");
    // The host counts all whose key is missing together, under `undefined`.
    return { tier: this.#name, text: keyText("the key", key ?? ""), cost: HIT, windowMs: this.#windowMs };
  }

  #hits({ reason, limit, used, resetAfterMs }: Answered): Hits {
    if (reason === "unavailable") {
      throw Object.assign(new PenstockError(STORE_IS_DOWN), { statusCode: 503 });
    }
    const resetTime = new Date(Date.now() + (resetAfterMs || (this.#windowMs ?? 0)));
    if (reason === "banned" || limit === 0) return { totalHits: Number.MAX_SAFE_INTEGER, resetTime };
    // In an outage the tier's limit is this node's share, so each hit here stands for one on every node.
    const nodes = Math.max(1, Math.round(LIMIT / (limit ?? LIMIT)));
    return { totalHits: Math.floor((used ?? 0) / HIT) * nodes, resetTime };
  }
}
