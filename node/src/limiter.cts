import { type Answer, answerOf } from "./answer.cjs";
import { checkOptions, isRecord, keyParts, keyText, mustBe, type PartValue, wholeNumber } from "./arguments.cjs";
import { latest, skipped } from "./decisions.cjs";
import { type Call, Engine, type PolicySource } from "./engine.cjs";
import { orThrow, PenstockError } from "./errors.cjs";
import { type LimiterEvent, Listening } from "./events.cjs";

/** Text such as a user's id, or the key's parts, such as `{ "attr:user": "42", ip: "203.0.113.7" }`. */
export type Key = string | number | bigint | Record<string, PartValue>;

export interface ConsumeOptions {
  /** The units to spend. Default: 1, or the reservation in a tier with `spends`. */
  cost?: number;
  /** The key's plan, among the tier's `plans`. */
  plan?: string;
}

export interface WaitOptions extends ConsumeOptions {
  /** Ends the wait, with nothing spent. */
  signal?: AbortSignal;
}

const OPTIONS = ["cost", "plan"];

function callOf(tier: string, key: Key, { cost, plan }: ConsumeOptions): Call {
  if (typeof tier !== "string") throw mustBe("the tier", "a tier's name", tier);
  const call: Call = isRecord(key) ? { tier, parts: keyParts("the key", key) } : { tier, text: keyText("the key", key) };
  if (cost !== undefined) call.cost = wholeNumber("`cost`", cost, 1);
  if (plan !== undefined) call.plan = keyText("`plan`", plan);
  return call;
}

/** Enforces one policy. It keeps no process alive while nothing awaits it. */
export class Limiter {
  private readonly engine: Engine;
  private readonly listeners = new Set<Listening>();

  constructor(policy: PolicySource) {
    this.engine = new Engine(this, policy);
  }

  /** Spends units if the tier has room within its `max_wait`. A refusal is an answer, and only a bad call rejects. */
  async consume(tier: string, key: Key, options: ConsumeOptions = {}): Promise<Answer> {
    checkOptions("consume", options, OPTIONS);
    const call = callOf(tier, key, options);
    return answerOf(this.engine, call, await this.engine.charge("spend", call));
  }

  /** The answer that `consume` would give, with nothing spent. */
  async peek(tier: string, key: Key, options: ConsumeOptions = {}): Promise<Answer> {
    checkOptions("peek", options, OPTIONS);
    const call = callOf(tier, key, options);
    return answerOf(this.engine, call, await this.engine.charge("peek", call));
  }

  /** Clears the key's counter and its block, on every node. */
  async reset(tier: string, key: Key): Promise<void> {
    await this.engine.reset(callOf(tier, key, {}));
  }

  /** Resolves once the units are spent, first come first served. It rejects where no wait would help. */
  async wait(tier: string, key: Key, options: WaitOptions = {}): Promise<Answer> {
    checkOptions("wait", options, [...OPTIONS, "signal"]);
    const { signal } = options;
    if (signal !== undefined && typeof signal?.throwIfAborted !== "function") {
      throw mustBe("`signal`", "an AbortSignal", signal);
    }
    const call = callOf(tier, key, options);
    const answered = await this.engine.wait(call, signal);
    if (answered.allowed) return answerOf(this.engine, call, answered);
    const cause = answered.canNeverFit
      ? `a cost of ${call.cost ?? 1} is more than this key can ever spend at once`
      : `this key is ${answered.reason}`;
    throw new PenstockError(`waiting in tier \`${tier}\` can't help: ${cause}`);
  }

  /**
   * Says what a request used of a `[usage.NAME]` whose `from` has `app`: once, before or after its response has ended.
   * It takes effect whether or not you await it, and only a bad call rejects.
   */
  async reportUsage(request: object, name: string, amount: number): Promise<void> {
    wholeNumber("the amount", amount, 0, Number.MAX_SAFE_INTEGER);
    // Fastify's and Hono's requests wrap the one that was decided.
    const subjects = [request, (request as { raw?: object } | undefined)?.raw] as object[];
    const exchange = subjects.map((subject) => latest.get(subject)).find(Boolean);
    if (!(exchange?.account?.reportable ?? this.engine.summary.reportedUsages).includes(name)) {
      throw new PenstockError(`the policy has no usage named \`${String(name)}\` with \`from = "app"\``);
    }
    if (exchange === undefined && !subjects.some((subject) => skipped.has(subject))) {
      throw new PenstockError("reportUsage was given no request that the limiter has seen");
    }
    await exchange?.account?.report(name, amount);
  }

  /** Has `listener` told of each ban, block and `notify_at` on this node. Returns what stops that. */
  onEvent(listener: (event: LimiterEvent) => unknown): () => void {
    if (typeof listener !== "function") throw mustBe("the listener", "a function", listener);
    const listening = new Listening(this.engine, listener);
    this.listeners.add(listening);
    return () => (this.listeners.delete(listening), listening.cancel());
  }

  /** For tests: clears every counter and block in memory. It rejects on Redis. */
  async resetAll(): Promise<void> {
    orThrow(() => this.engine.native.resetAll());
  }

  /** Every metric, in the Prometheus text format. Responses are timed from the first call on. */
  metrics(): string {
    this.engine.timesResponses = true;
    return orThrow(() => this.engine.native.metrics());
  }

  /** Enforces another policy and keeps the counts. If it throws, the old policy stays in force. */
  reload(policy: PolicySource): void {
    this.engine.reload(policy);
  }

  /** Ends every wait, and hands the store and the listeners what they are still owed. Later calls are errors. */
  async close(): Promise<void> {
    await this.engine.close();
    for (const listening of this.listeners) {
      listening.deliver();
      listening.cancel();
    }
  }
}

/** Throws the policy's problems, as `penstock check` words them. `${VARIABLES}` come from `process.env`. */
export function createLimiter(policy: PolicySource): Limiter {
  return new Limiter(policy);
}
