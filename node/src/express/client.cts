import type { Request } from "express";

import type { Engine } from "../engine.cjs";
import { field } from "../fields.cjs";
import { type Trust, trustsEveryone, trustsEveryoneError } from "../proxies.cjs";

const knownTrust = new WeakMap<Trust, boolean>();

/** The client that Express names, where it trusts proxies and the policy names none. */
export function expressClient(engine: Engine, req: Request): string | undefined {
  const settings = field(req, "app")?.settings as Record<string, unknown> | undefined;
  if (!settings?.["trust proxy"] || engine.summary.namesProxies) return undefined;
  const trust = settings["trust proxy fn"] as Trust;
  if (!knownTrust.has(trust)) knownTrust.set(trust, trustsEveryone(trust));
  if (knownTrust.get(trust)) throw trustsEveryoneError("Express's `trust proxy`");
  return field(req, "ip");
}
