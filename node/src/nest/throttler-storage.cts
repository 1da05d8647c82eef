import { createHash } from "node:crypto";

import { ServiceUnavailableException } from "@nestjs/common";

import { keyText, MOST_UNITS, mustBe } from "../arguments.cjs";
import { type Engine, engineOf } from "../engine.cjs";
import { STORE_IS_DOWN } from "../errors.cjs";
import type { Limiter } from "../limiter.cjs";

/** The throttler's `ThrottlerStorageRecord`. Its times are in seconds. */
interface Hits {
  totalHits: number;
  timeToExpire: number;
  isBlocked: boolean;
  timeToBlockExpire: number;
}

/** The tiers that stand for one throttler. */
interface Tiers {
  hits: string;
  /** `X-RateLimit-Reset` counts down a fixed period, though each hit expires by itself. */
  period: string;
}

/** A storage for @nestjs/throttler, which keeps its own counting rules and headers. */
export class PenstockStorage {
  readonly #engine: Engine;
  readonly #tiers = new Map<string, Tiers>();

  constructor(limiter: Limiter) {
    this.#engine = engineOf(limiter);
  }

  /** `ttl` and `blockDuration` are in milliseconds. */
  async increment(key: string, ttl: number, limit: number, blockDuration: number, name: string): Promise<Hits> {
    const tiers = this.#tiersOf(keyText("the throttler's name", name));
    const text = keyText("the key", key);
    const windowMs = Math.max(1, Math.ceil(number("`ttl`", ttl)));
    const blockMs = Math.ceil(number("`blockDuration`", blockDuration));
    const units = Math.min(Math.floor(number("`limit`", limit)), MOST_UNITS);
    // The engine starts no block for what can never fit, so under a limit of 0 the period counts the block down.
    const periodMs = units === 0 && blockMs > 0 ? blockMs : windowMs;
    const first = { tier: tiers.period, text, windowMs: periodMs };
    const hit = await this.#engine.charge("spend", { tier: tiers.hits, text, windowMs, limit: units, blockMs, first });
    if (hit.reason === "unavailable") throw new ServiceUnavailableException(STORE_IS_DOWN);
    const leftMs = hit.resetAfterMs || periodMs;
    const waitMs = hit.allowed ? 0 : (!hit.canNeverFit && hit.retryAfterMs) || leftMs;
    return {
      // The throttler shows `limit` less this, and an override or an outage may have changed the limit.
      totalHits: hit.allowed ? Math.max(1, units - (hit.remaining ?? units)) : units + 1,
      timeToExpire: Math.ceil(leftMs / 1000),
      isBlocked: !hit.allowed,
      timeToBlockExpire: Math.ceil(waitMs / 1000),
    };
  }

  #tiersOf(name: string): Tiers {
    let tiers = this.#tiers.get(name);
    if (tiers === undefined) {
      const safe = /^[\w-]{1,40}$/.test(name) ? name : createHash("sha256").update(name).digest("hex").slice(0, 16);
      // The limit and the window come with each call.
      const shared = { limit: MOST_UNITS, window: "60s", key: "attr:key" } as const;
      tiers = {
        hits: this.#engine.attach({ ...shared, name: `throttler-${safe}`, algorithm: "sliding-window" }),
        period: this.#engine.attach({ ...shared, name: `throttler_period-${safe}` }),
      };
      this.#tiers.set(name, tiers);
    }
    return tiers;
  }
}

function number(name: string, value: unknown): number {
  if (typeof value !== "number" || Number.isNaN(value)) throw mustBe(name, "a number", value);
  return Math.max(0, value);
}
