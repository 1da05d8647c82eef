import type { Answered, Reason } from "./addon.cjs";
import { checkOptions, wholeNumber } from "./arguments.cjs";
import type { Call, Engine } from "./engine.cjs";
import { PenstockError } from "./errors.cjs";

/** How the work ended. */
export interface Settlement {
  /** What it really cost. 0 is a refund. */
  units?: number;
  /** In a tier with `spends`, what it used, before the usage's `unit`. */
  usage?: number;
  /** An HTTP status, by which a tier with `count` keeps the units or gives them back. */
  status?: number;
}

/** What a tier said to one call. */
export interface Answer {
  allowed: boolean;
  reason: Exclude<Reason, "bad_key" | "bad_call">;
  /** This key's limit, after plans and overrides. `Infinity` where it passed without being counted. */
  limit: number;
  /** `Infinity` where it passed without being counted. */
  remaining: number;
  /** 0 where it is allowed, and `Infinity` where no wait would help. */
  retryAfterMs: number;
  /** Until units next come back. */
  resetAfterMs: number;
  /** Gives the real cost in units, or a status, once. Concurrency slots stay held. */
  settle(settlement: number | Settlement): Promise<void>;
  /** Frees the concurrency slot. */
  release(): Promise<void>;
}

function checked(settlement: number | Settlement): Settlement {
  const given = typeof settlement === "number" ? { units: settlement } : settlement;
  checkOptions("settle", given, ["units", "usage", "status"]);
  if (given.units !== undefined) wholeNumber("`units`", given.units, 0);
  if (given.usage !== undefined) wholeNumber("`usage`", given.usage, 0, Number.MAX_SAFE_INTEGER);
  if (given.status !== undefined) wholeNumber("`status`", given.status, 100, 599);
  return given;
}

export function answerOf(engine: Engine, call: Call, answered: Answered): Answer {
  const { allowed, ticket } = answered;
  const { native } = engine;
  const uncounted = allowed ? Infinity : 0;
  // Both methods hold `answered`, so the ticket lives for as long as either can be called.
  const forget = ticket === null ? undefined : engine.releaseWhenCollected(answered, ticket);
  return {
    allowed,
    reason: answered.reason as Answer["reason"],
    limit: answered.limit ?? uncounted,
    remaining: answered.remaining ?? uncounted,
    retryAfterMs: allowed ? 0 : answered.canNeverFit ? Infinity : (answered.retryAfterMs ?? Infinity),
    resetAfterMs: answered.resetAfterMs ?? 0,
    async settle(settlement) {
      const { units, usage, status } = checked(settlement);
      if (usage !== undefined && !engine.summary.tiers.some(({ name, spends }) => name === call.tier && spends !== null)) {
        throw new PenstockError(`tier \`${call.tier}\` has no \`spends\`, so settle it in \`units\``);
      }
      const { ticket, receipt } = answered;
      if (ticket !== null) {
        await engine.askNow(() => native.settle(ticket, status, units, usage));
      } else if (receipt !== null && units !== undefined) {
        answered.receipt = null;
        await engine.askNow(() => native.settleReceipt(JSON.stringify(call), receipt, units));
      }
    },
    async release() {
      const { ticket } = answered;
      answered.ticket = null;
      forget?.();
      if (ticket !== null) await engine.release(ticket);
    },
  };
}
