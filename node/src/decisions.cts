// Finds the latest decision on a request, whichever adapter made it.

import { Readable } from "node:stream";

import type { Exchange } from "./exchange.cjs";
import { field } from "./fields.cjs";

const LATEST = Symbol("the limiter's latest decision");
const others = new WeakMap<object, Exchange>();

interface State {
  [LATEST]?: { subject: object; exchange: Exchange };
}

/**
 * A stream's state takes a new property in a quarter of the time of a `WeakMap`, and an eighth of that of Express's request.
 * It serves one subject alone: a copy of a request, such as a batch makes for each call, shares it and must pay for itself.
 */
function stateOf(subject: object): State | undefined {
  const state = subject instanceof Readable ? field(subject as { _readableState?: State }, "_readableState") : undefined;
  return (state?.[LATEST]?.subject ?? subject) === subject ? state : undefined;
}

/** By Node's request, a fetch `Request`, a resolver's `info` or a message's data. */
export const latest = {
  get(subject: object): Exchange | undefined {
    const state = stateOf(subject);
    return state === undefined ? others.get(subject) : state[LATEST]?.exchange;
  },

  /** Returns the one whose place it takes. */
  replace(subject: object, exchange: Exchange): Exchange | undefined {
    const state = stateOf(subject);
    const earlier = state === undefined ? others.get(subject) : state[LATEST]?.exchange;
    if (state === undefined) others.set(subject, exchange);
    else state[LATEST] = { subject, exchange };
    return earlier;
  },
};

/** Those that the application chose to leave uncounted. */
export const skipped = new WeakSet<object>();
