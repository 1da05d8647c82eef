// What crates/penstock-node exports.

import { createRequire } from "node:module";

import { compiledFile } from "./platform.cjs";

/** A result as text, or the number of the task that will give it. */
export type Reply = string | number;
export type Variables = Record<string, string>;

/** The flags that `decide` takes. */
export const [MAY_ASK_FOR_BODY, IS_EARLY, HAS_BODY, IS_BODY_PARSED, IS_TIMED] = [1, 2, 4, 8, 16];
/** Those that it gives. */
export const [AWAITS_STATUS, HOLDS_SLOT] = [1, 2];
/** The reply that holds no result. */
export const NOTHING = "null";

export interface NativeScheduler {
  takeWoken(): number[];
  poll(task: number, hasTimerFired: boolean): string | number | null;
  cancel(task: number): void;
}

/** Each header's new value, or `null` where it is to be removed. */
export type Changes = [name: string, value: string | null][];

/** Headers go in as each name followed by its value, and `Changes` come out as JSON. */
export interface NativeAccount {
  limitEncodings(accepted: string): string;
  readHead(status: number, headers: string[]): string;
  wantsBody(): boolean;
  feed(bytes: Uint8Array): void;
  readTrailers(trailers: string[]): string;
  end(isWhole: boolean, mayBeReported: boolean): void;
  report(name: string, amount: number): Reply;
}

export interface NativeListening {
  take(): string | null;
  cancel(): void;
}

export interface NativeEngine {
  started(): Reply;
  isShared(): boolean;
  summary(): string;
  overlaps(pattern: string, others: string[]): boolean;
  reload(source: string, variables: Variables): void;
  attach(name: string): void;
  define(tier: string, variables: Variables): string;
  metrics(): string;
  listen(onEvent: () => void): NativeListening;
  setTime(unixMillis: number | undefined): void;
  readsHeader(name: string): boolean;
  decider(): (packet: Uint8Array, ...body: [Buffer] | []) => Reply;
  releaser(): (ticket: number, ...status: [number] | []) => Reply | null;
  spend(call: string): Reply;
  peek(call: string): Reply;
  record(call: string): Reply;
  wait(call: string): Reply;
  giveBack(call: string): Reply;
  reset(call: string): Reply;
  resetAll(): void;
  settleReceipt(call: string, receipt: string, units: number): Reply;
  settle(ticket: number, status?: number, units?: number, usage?: number): Reply;
  account(ticket: number): NativeAccount | null;
  headers(ticket: number): string | null;
  close(): Reply;
}

export type Reason = "allowed" | "exempt" | "refused" | "unavailable" | "denied" | "banned" | "bad_key" | "bad_call";

/** Why a request was turned away, and the reply that the policy gives it. */
export interface Refusal {
  status: number;
  reason: Reason;
  /** For any reason but `refused`. */
  detail: string | null;
  /** Where the reason is `refused` or `unavailable`. */
  retryAfterMs: number | null;
  /** The tiers that had no room, hidden ones included. */
  tiers: string[];
  contentType: string;
  body: string;
}

/** The figures are `null` where nothing was counted. */
export interface Answered {
  allowed: boolean;
  reason: Reason;
  limit: number | null;
  remaining: number | null;
  used: number | null;
  resetAfterMs: number | null;
  retryAfterMs: number | null;
  canNeverFit: boolean;
  receipt: string | null;
  ticket: number | null;
}

export interface Summary {
  namesProxies: boolean;
  readsBodyOrAttrs: boolean;
  /** Whether a tier has `max_wait`. */
  mayWait: boolean;
  hasUsage: boolean;
  /** The usages whose `from` has `app`. */
  reportedUsages: string[];
  /** Every route pattern in the policy. */
  patterns: string[];
  tiers: {
    name: string;
    isManual: boolean;
    hasSlots: boolean;
    readsAttrs: boolean;
    readsRoute: boolean;
    hasCount: boolean;
    isTrap: boolean;
    spends: string | null;
    routes: { text: string; path: string }[];
  }[];
}

interface Addon {
  Scheduler: new (onWake: () => void) => NativeScheduler;
  Engine: new (scheduler: NativeScheduler, source: string, variables: Variables, mustNameStore: boolean) => NativeEngine;
  headerName(number: number): string;
  schema(): string;
}

let loaded: Addon | undefined;

export function addon(): Addon {
  return (loaded ??= createRequire(__filename)(compiledFile("addon")) as Addon);
}
