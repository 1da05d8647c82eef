/** A policy, a set-up or a call that can't work. The message names the cause. */
export class PenstockError extends Error {
  override readonly name = "PenstockError";
}

/** Ends the wait of a request whose client has gone. Nobody is left to answer. */
export class ClientLeft extends PenstockError {
  /** As nginx logs it. */
  readonly statusCode = 499;

  constructor() {
    super("the client left while its request waited");
  }
}

export const STORE_IS_DOWN = "The rate limiter's store can't be reached.";

/** The addon's errors belong to another realm under jest, and their stacks say nothing. */
export function ownError(error: unknown): PenstockError {
  return new PenstockError((error as Error).message);
}

export function orThrow<T>(callAddon: () => T): T {
  try {
    return callAddon();
  } catch (error) {
    throw ownError(error);
  }
}

const warned = new Set<string>();

/** `message` must hold nothing that a client chooses. */
export function warnOnce(code: string, message: string): void {
  if (!warned.has(message)) {
    warned.add(message);
    process.emitWarning(message, { type: "PenstockWarning", code });
  }
}
