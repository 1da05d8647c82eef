// What the decorators leave on classes and methods.
/// <reference types="reflect-metadata" />

import type { Tier } from "../policy.cjs";

/** The tiers of `@RateLimit`, or `@SkipRateLimit`. */
export type Mark = (string | Tier)[] | "skip";

const MARK = "penstock:mark";

export function addMark(target: object, mark: Mark): void {
  const earlier = Reflect.getOwnMetadata(MARK, target) as Mark | undefined;
  if (earlier !== undefined && (earlier === "skip") !== (mark === "skip")) {
    throw new TypeError("@RateLimit and @SkipRateLimit can't be on the same class or method");
  }
  Reflect.defineMetadata(MARK, mark === "skip" ? mark : [...mark, ...(earlier ?? [])], target);
}

function markOn(target: object): Mark | undefined {
  return Reflect.getMetadata(MARK, target) as Mark | undefined;
}

/** Nest runs guards for these only where `fieldResolverEnhancers` says so. */
export function isFieldResolver(method: object): boolean {
  return Reflect.getMetadata("graphql:resolve_property", method) === true;
}

/** A method's own mark replaces its class's. A field, which may be resolved for each row, has only its own. */
export function markOf(type: object, method: object): Mark | undefined {
  return markOn(method) ?? (isFieldResolver(method) ? undefined : markOn(type));
}
