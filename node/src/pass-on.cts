import type { MaybePromise } from "./engine.cjs";
import { ClientLeft } from "./errors.cjs";

type Next = (error?: Error) => void;

/** Calls a framework's `next` if `passes` gives true or fails, and at once where it can, so that the memory store costs no promise. */
export function passOn<In, Out, Own extends Next>(
  passes: (request: In, response: Out, next: Own) => MaybePromise<boolean>,
  request: In,
  response: Out,
  next: Own,
): void {
  let result: MaybePromise<boolean>;
  try {
    result = passes(request, response, next);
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
