import type { MaybePromise } from "./engine.cjs";
import { ClientLeft } from "./errors.cjs";

type Next = (error?: Error) => void;

/** Calls a framework's `next` if `passes` gives true or fails, and at once where it can, so that the memory store costs no promise. */
export function passOn(passes: () => MaybePromise<boolean>, next: Next): void {
  let result: MaybePromise<boolean>;
  try {
    result = passes();
  } catch (error) {
    return next(asError(error));
  }
  if (result === true) next();
  else if (result !== false) result.then((passes) => passes && next(), (error) => error instanceof ClientLeft || next(asError(error)));
}

/** `next` takes nothing, or "route", for leave to go on. */
function asError(thrown: unknown): Error {
  return typeof thrown === "object" && thrown !== null ? (thrown as Error) : new Error(`the limiter caught ${String(thrown)}`);
}
