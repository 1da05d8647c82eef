// The list of bans, overrides and plans in force.

import { call, path } from "./api.js";
import { badge, button, element, onAction, part, say, show } from "./dom.js";
import { count, lasting } from "./format.js";

/** @import {Control} from "./api.js" */

const SHOWN_OF_EACH = 20;

onAction("remove", async (route) => {
  try {
    await call("DELETE", route);
    say("controls-error", "");
    await refreshControls();
  } catch (error) {
    say("controls-error", error);
  }
});

export async function refreshControls() {
  const pages = await Promise.all(["bans", "overrides", "plans"].map(newest));
  const controls = pages.flatMap((page) => page.controls);
  const total = pages.reduce((sum, page) => sum + page.total, 0);
  show(part("controls"), controls.map(row));
  say("controls-more", total > controls.length ? `The newest ${controls.length} of ${count(total)}.` : "");
}

/** @param {string} kind */
async function newest(kind) {
  /** @type {Record<string, Control[]> & {total: number}} */
  const page = await call("GET", `${kind}?limit=${SHOWN_OF_EACH}`);
  return { controls: page[kind] ?? [], total: page.total };
}

/** @param {Control} control */
function describe({ key, tier, limit, plan }) {
  if (tier !== undefined) {
    return { kind: "override", tone: "allowed", what: `${count(limit ?? "")} in ${tier}`, route: path`overrides/${tier}/${key}` };
  }
  if (plan !== undefined) return { kind: "plan", tone: "good", what: `On ${plan}`, route: path`plans/${key}` };
  return { kind: "ban", tone: "bad", what: "Banned", route: path`bans/${key}` };
}

/** @param {Control} control */
function row(control) {
  const { kind, tone, what, route } = describe(control);
  const name = control.label ?? control.key;
  return element(
    "li",
    "",
    element("div", "", button(name, "link key", "look-up", name), element("p", "hint", `${what} ${lasting(control)}`)),
    badge(kind, tone),
    button("Remove", "quiet", "remove", route, `Remove the ${kind} of ${name}`),
  );
}
