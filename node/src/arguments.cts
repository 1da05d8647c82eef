// Checks what the application passes, so that a mistake is an error and never a silent pass.

import { types } from "node:util";

import type { Variables } from "./addon.cjs";

/** A missing value, or empty text, is left to the tier's `on_missing_key`. */
export type PartValue = string | number | bigint | null | undefined;
/** The values of `attr:` key parts, by name. */
export type Attrs = Record<string, PartValue>;

export const MOST_UNITS = 2 ** 32 - 1;

/** Never shows text, which may be a secret. */
function kindOf(value: unknown): string {
  if (value === null || value === undefined || typeof value === "number") return String(value);
  if (typeof value !== "object") return `a ${typeof value}`;
  if (types.isPromise(value)) return "a promise";
  return Array.isArray(value) ? "an array" : `an instance of ${value.constructor?.name ?? "Object"}`;
}

export function mustBe(name: string, wanted: string, value: unknown): TypeError {
  return new TypeError(`${name} must be ${wanted}, not ${kindOf(value)}`);
}

/** By its tag, since under jest an object may come from another realm. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === "[object Object]";
}

export function wholeNumber(name: string, value: unknown, least: number, most = MOST_UNITS): number {
  if (typeof value === "number" && Number.isInteger(value) && value >= least && value <= most) return value;
  throw mustBe(name, `a whole number from ${least} to ${most}`, value);
}

/** A misspelled option would otherwise be ignored. */
export function checkOptions(owner: string, options: unknown, known: readonly string[]): void {
  if (!isRecord(options)) throw mustBe(`the options of ${owner}`, "an object", options);
  for (const name in options) {
    if (!known.includes(name)) throw new TypeError(`${owner} has no option \`${name}\`; it takes ${known.join(", ")}`);
  }
}

export function checkFunctions(options: object, names: readonly string[]): void {
  for (const [name, value] of Object.entries(options)) {
    if (names.includes(name) && value !== undefined && typeof value !== "function") {
      throw mustBe(`\`${name}\``, "a function", value);
    }
  }
}

/** What `skip` returned. Anything else that is truthy, such as a header's text, must not lift the limit. */
export function isSkip(given: unknown): boolean {
  if (given && given !== true) throw mustBe("what `skip` returns", "a boolean", given);
  return given === true;
}

export function keyText(name: string, value: unknown): string {
  if (typeof value === "string") return value.toWellFormed();
  if (typeof value === "bigint" || Number.isFinite(value)) return String(value);
  throw mustBe(name, "text or a number", value);
}

/** The names and values of `attrs`, or of a key's parts. One that is missing is empty, so that its name is still checked. */
export function keyParts(owner: string, parts: unknown): [string, string][] {
  if (!isRecord(parts)) throw mustBe(owner, "an object", parts);
  return Object.entries(parts).map(([name, value]) => [name, keyText(`\`${name}\` in ${owner}`, value ?? "")]);
}

/** `JSON.stringify` alone would turn a function, a pattern or `NaN` into a setting that was never made. */
export function settingsJson(settings: unknown): string {
  return JSON.stringify(settings, (key, value: unknown) => {
    if (typeof value === "number" || typeof value === "bigint") return String(value);
    const isPlain = ["string", "boolean", "undefined"].includes(typeof value) || value === null;
    if (isPlain || Array.isArray(value) || isRecord(value)) return value;
    throw mustBe(`\`${key}\` in the policy`, "text, a number, a boolean, an array or an object", value);
  });
}

export function variables(): Variables {
  const given = Object.entries(process.env).filter(([, value]) => value !== undefined);
  return Object.fromEntries(given.map(([name, value]) => [name, String(value)]));
}
