// Finds the latest decision on a request, whichever adapter made it.

import { Readable } from "node:stream";

import type { Exchange } from "./exchange.cjs";
import { field } from "./fields.cjs";

const LATEST = Symbol("the limiter's latest decision");
const others = new WeakMap<object, Exchange>();

/** A stream's state takes a new property in a quarter of the time of a `WeakMap`, and an eighth of that of Express's request. */
function stateOf(subject: object): { [LATEST]?: Exchange } | undefined {
  return subject instanceof Readable ? field(subject as { _readableState?: object }, "_readableState") : undefined;
}

/** By Node's request, a fetch `Request`, a resolver's `info` or a message's data. */
export const latest = {
  get(subject: object): Exchange | undefined {
    const state = stateOf(subject);
    return state === undefined ? others.get(subject) : state[LATEST];
  },

  /** Returns the one whose place it takes. */
  replace(subject: object, exchange: Exchange): Exchange | undefined {
    const state = stateOf(subject);
    const earlier = state === undefined ? others.get(subject) : state[LATEST];
    if (state === undefined) others.set(subject, exchange);
    else state[LATEST] = exchange;
    return earlier;
  },
};

/** Those that the application chose to leave uncounted. */
export const skipped = new WeakSet<object>();
