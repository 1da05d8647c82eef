// One native limiter. The public limiter, the frameworks' adapters and the stores all go through it.

import cluster from "node:cluster";
import { fileURLToPath } from "node:url";

import { addon, type Answered, type NativeEngine, NOTHING, type Reply, type Summary } from "./addon.cjs";
import { isRecord, mustBe, settingsJson, variables } from "./arguments.cjs";
import { AttrSources } from "./attr-sources.cjs";
import { ClientLeft, orThrow, PenstockError } from "./errors.cjs";
import { fakeTime } from "./fake-time.cjs";
import { stopLingering } from "./lingering.cjs";
import type { Policy, Tier } from "./policy.cjs";
import { cancel, pollWoken, run, scheduler, tasksEndedBy } from "./scheduler.cjs";

/** A policy file's place, or an object with its keys. */
export type PolicySource = string | URL | Policy;
export type MaybePromise<T> = T | Promise<T>;

/** Has `leave` called once the client has gone, or at once if it has. Returns what undoes that. */
export type WhenLeft = (leave: () => void) => () => void;

/** What a tier is asked outside HTTP. */
export interface Call {
  tier: string;
  /** The key, unless it is given as `parts`. */
  text?: string;
  parts?: [string, string][];
  cost?: number;
  plan?: string;
  /** These take the place of the tier's own. A block clears the counter, and a `blockMs` of 0 is none. */
  limit?: number;
  windowMs?: number;
  blockMs?: number;
  /** Charged before it, in the same call to the store. The answer's `used`, `limit` and `resetAfterMs` are this one's. */
  first?: Call;
}

/** How long the first decisions wait for the bans, the plans and a JWKS. */
const LONGEST_START_MS = 5000;
/** Clients choose the names. */
const [MOST_HEADER_NAMES, LONGEST_HEADER_NAME] = [1000, 100];

const collected = new FinalizationRegistry<() => void>((release) => release());
const engines = new WeakMap<object, Engine>();

/**
 * Runs `next` at once where it can, so that the memory store never costs a promise. What every request
 * passes through hands it `more` in place of making a closure.
 */
export function then<T, U, More extends [unknown?, unknown?, unknown?]>(
  value: MaybePromise<T>,
  next: (value: T, ...more: More) => MaybePromise<U>,
  ...more: More
): MaybePromise<U>;
// A rest parameter would make an array for each call.
export function then(value: unknown, next: Step, a?: unknown, b?: unknown, c?: unknown): unknown {
  return isPending(value) ? later(value, next, [a, b, c]) : next(value, a, b, c);
}

type Step = (...given: unknown[]) => unknown;

function later(value: Promise<unknown>, next: Step, more: unknown[]): Promise<unknown> {
  return Promise.resolve(value).then((value) => next(value, ...more));
}

export function isPending<T>(value: MaybePromise<T>): value is Promise<T> {
  return typeof value === "object" && typeof (value as Partial<Promise<T>> | null)?.then === "function";
}

export function engineOf(limiter: unknown): Engine {
  const engine = engines.get(limiter as object);
  if (engine === undefined) throw mustBe("the limiter", "what createLimiter returned", limiter);
  return engine;
}

function sourceJson(policy: unknown): string {
  if (isRecord(policy)) return settingsJson(policy);
  if (typeof policy === "string") return JSON.stringify(policy);
  if (Object.prototype.toString.call(policy) === "[object URL]") return JSON.stringify(fileURLToPath(String(policy)));
  throw mustBe("the policy", "a file's path or an object", policy);
}

export class Engine {
  readonly native: NativeEngine;
  readonly decide: ReturnType<NativeEngine["decider"]>;
  readonly #release: ReturnType<NativeEngine["releaser"]>;
  /** Whether the counters are in Redis. */
  readonly isShared: boolean;
  /** The tiers that code has named, which apply whatever their routes. */
  readonly attached = new Set<string>();
  readonly attrSources = new AttrSources();
  /** Only once somebody reads the metrics, since it takes a listener on each response. */
  timesResponses = false;
  #summary: Summary | undefined;
  readonly #readsHeader = new Map<string, boolean>();
  #start: Promise<void> | "done" | undefined;
  #isClockPaused = false;
  readonly #waits = new Set<number>();

  constructor(limiter: object, policy: PolicySource) {
    const [source, { Engine: Native }] = [sourceJson(policy), addon()];
    this.native = orThrow(() => new Native(scheduler(), source, variables(), cluster.isWorker));
    [this.decide, this.#release] = [this.native.decider(), this.native.releaser()];
    this.isShared = this.native.isShared();
    engines.set(limiter, this);
  }

  get summary(): Summary {
    return (this.#summary ??= JSON.parse(orThrow(() => this.native.summary())) as Summary);
  }

  readsHeader(name: string): boolean {
    let isRead = this.#readsHeader.get(name);
    if (isRead === undefined) {
      // A request that waits may yet come under a reloaded policy.
      isRead = this.summary.mayWait || this.native.readsHeader(name.toLowerCase());
      if (this.#readsHeader.size === MOST_HEADER_NAMES) this.#readsHeader.clear();
      if (name.length <= LONGEST_HEADER_NAME) this.#readsHeader.set(name, isRead);
    }
    return isRead;
  }

  #forgetPolicy(): void {
    this.#summary = undefined;
    this.#readsHeader.clear();
  }

  reload(policy: PolicySource): void {
    const source = sourceJson(policy);
    orThrow(() => this.native.reload(source, variables()));
    this.#forgetPolicy();
  }

  /** Checks a tier that code names, or defines one that it writes out. No reload can remove it then. Returns its name. */
  attach(tier: string | Tier): string {
    if (typeof tier !== "string" && !isRecord(tier)) throw mustBe("`tier`", "a tier's name or an object", tier);
    const json = settingsJson(tier);
    const name = orThrow(() => (typeof tier === "string" ? (this.native.attach(tier), tier) : this.native.define(json, variables())));
    this.attached.add(name);
    this.#forgetPolicy();
    return name;
  }

  /** Calls the addon once the limiter has started, in the order of asking. */
  askText(call: () => Reply, whenLeft?: WhenLeft): MaybePromise<string> {
    const starting = this.#started();
    if (starting !== undefined) return starting.then(() => this.askText(call, whenLeft));
    this.#followFakeTime();
    return this.#resultOf(orThrow(call), whenLeft);
  }

  ask<T>(call: () => Reply): MaybePromise<T> {
    return then(this.askText(call), JSON.parse);
  }

  /** For what follows from an earlier answer, whether or not the limiter has started. */
  askNow<T>(call: () => Reply | null): MaybePromise<T> {
    this.#followFakeTime();
    const result = this.#resultOf(orThrow(call) ?? NOTHING);
    return result === NOTHING ? (null as T) : then(result, JSON.parse);
  }

  #resultOf(reply: Reply, whenLeft?: WhenLeft): MaybePromise<string> {
    if (this.#waits.size > 0) pollWoken();
    if (typeof reply !== "number") return reply;
    const running = run(reply, this.#followFakeTime);
    if (whenLeft === undefined || !this.summary.mayWait) return running;
    return running.finally(whenLeft(() => cancel(reply, new ClientLeft())));
  }

  /** `record` counts without ever refusing. */
  charge(mode: "spend" | "peek" | "record", call: Call): MaybePromise<Answered> {
    return this.ask(() => this.native[mode](JSON.stringify(call)));
  }

  /** Takes units back with no receipt. */
  async giveBack(call: Call): Promise<void> {
    const problem = await this.ask<string | null>(() => this.native.giveBack(JSON.stringify(call)));
    if (problem !== null) throw new PenstockError(problem);
  }

  async reset(call: Call): Promise<void> {
    await this.ask(() => this.native.reset(JSON.stringify(call)));
  }

  async wait(call: Call, signal: AbortSignal | undefined): Promise<Answered> {
    const starting = this.#started();
    if (starting !== undefined) await starting;
    signal?.throwIfAborted();
    this.#followFakeTime();
    const id = orThrow(() => this.native.wait(JSON.stringify(call))) as number;
    const abortable = signal && tasksEndedBy(signal).add(id);
    this.#waits.add(id);
    try {
      return JSON.parse(await run(id, this.#followFakeTime)) as Answered;
    } finally {
      this.#waits.delete(id);
      abortable?.delete(id);
    }
  }

  /** Ends a ticket and frees its slots. With the status of a response, it times that too. */
  release(ticket: number, status?: number): MaybePromise<unknown> {
    return this.askNow(() => (status === undefined ? this.#release(ticket) : this.#release(ticket, status)));
  }

  /** For a ticket whose end nothing is sure to announce. Returns what undoes this. */
  releaseWhenCollected(holder: object, ticket: number): () => void {
    collected.register(holder, this.#releaser(ticket), holder);
    return () => void collected.unregister(holder);
  }

  // A closure made beside `holder` would keep it alive.
  #releaser(ticket: number): () => void {
    return () => void this.release(ticket);
  }

  async close(): Promise<void> {
    for (const id of this.#waits) cancel(id, new PenstockError("the limiter has been closed"));
    stopLingering();
    await this.askNow(() => this.native.close());
  }

  /** Begun by the first decision, so that an idle limiter keeps no process alive. */
  #started(): Promise<void> | undefined {
    if (this.#start !== undefined) return this.#start === "done" ? undefined : this.#start;
    const id = orThrow(() => this.native.started()) as number;
    if (typeof scheduler().poll(id, false) === "string") {
      this.#start = "done";
      return undefined;
    }
    const timer = setTimeout(() => cancel(id, undefined), LONGEST_START_MS);
    const finish = (): void => {
      clearTimeout(timer);
      this.#start = "done";
    };
    return (this.#start = run(id, this.#followFakeTime).then(finish, finish));
  }

  readonly #followFakeTime = (): void => {
    const time = this.isShared ? undefined : fakeTime();
    if (time !== undefined || this.#isClockPaused) this.native.setTime(time);
    this.#isClockPaused = time !== undefined;
  };
}
