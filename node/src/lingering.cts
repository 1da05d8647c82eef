// A decision with nothing to settle is kept only so that a later one on its request can build on it. Listening
// for the end of its response would cost a fifth of all the work, so later requests look for that instead.

import type { ServerResponse } from "node:http";
import { setTimeout } from "node:timers";

import { field } from "./fields.cjs";

interface Lingering {
  exchange: { ticket: number; close(): unknown };
  res: ServerResponse;
  /** Has the decision closed by a listener after all. */
  listen(): void;
}

/** Beyond either, the oldest gets its listener, so that no response is kept from the collector for long. */
const [MOST_LINGERING, LONGEST_MS] = [128, 1000];

const queue: Lingering[] = [];
let hasTimer = false;

export function linger(entry: Lingering): void {
  if (queue.push(entry) > MOST_LINGERING) conclude(queue.shift() as Lingering);
  if (hasTimer) return;
  hasTimer = true;
  setTimeout(onTimer, LONGEST_MS).unref();
}

function onTimer(): void {
  hasTimer = false;
  stopLingering();
}

/** The ticket of the oldest decision if its response has ended, which the caller must hand back. Otherwise 0. */
export function takeEndedTicket(): number {
  while (queue.length > 0 && hasEnded(queue[0])) {
    const { exchange } = queue.shift() as Lingering;
    const { ticket } = exchange;
    exchange.ticket = 0;
    if (ticket !== 0) return ticket;
  }
  return 0;
}

export function stopLingering(): void {
  queue.splice(0).forEach(conclude);
}

/** `writableEnded` is a getter for this, and takes five times as long. */
function hasEnded({ res }: Lingering): boolean {
  return field(res, "finished");
}

function conclude(entry: Lingering): void {
  if (hasEnded(entry)) void entry.exchange.close();
  else entry.listen();
}
