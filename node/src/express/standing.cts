// Gives Express's requests their `rateLimit`.

import { IncomingMessage } from "node:http";

import type { Request } from "express";

import { latest } from "../decisions.cjs";
import type { Exchange } from "../exchange.cjs";

/** By a request's prototype, whether it inherits our getter. */
const inherits = new WeakMap<object, boolean>();

const ACCESSOR: PropertyDescriptor & ThisType<Request> = {
  configurable: true,
  get() {
    return latest.get(this)?.rateLimit;
  },
  set(value: unknown) {
    Object.defineProperty(this, "rateLimit", { value, writable: true, enumerable: true, configurable: true });
  },
};

/** As a getter on `express.request`, since adding a property to a request costs as much as deciding it. */
export function showStanding(req: Request, exchange: Exchange): void {
  const kind = Object.getPrototypeOf(req) as object;
  const hasGetter = inherits.get(kind) ?? addGetter(kind);
  // A mock has no such prototype, and another limiter may have set its own, which stands if it is read-only.
  if (!hasGetter || Object.hasOwn(req, "rateLimit")) Reflect.set(req, "rateLimit", exchange.rateLimit ?? req.rateLimit);
}

function addGetter(kind: object): boolean {
  let base: object | null = kind;
  while (base !== null && Object.getPrototypeOf(base) !== IncomingMessage.prototype) base = Object.getPrototypeOf(base);
  if (base !== null && !("rateLimit" in kind)) Object.defineProperty(base, "rateLimit", ACCESSOR);
  const hasGetter = base !== null && Object.getOwnPropertyDescriptor(base, "rateLimit")?.get === ACCESSOR.get;
  inherits.set(kind, hasGetter);
  return hasGetter;
}
