// "Explain a request": which tiers a request would meet, and why.

import { call } from "./api.js";
import { badge, button, element, onSubmit, part, say } from "./dom.js";
import { count } from "./format.js";

/** @import {Explanation} from "./api.js" */

onSubmit("explain-form", async (field) => {
  say("explain-error", "");
  part("explanation").replaceChildren();
  try {
    const request = { method: field("method"), path: field("path"), ip: field("ip"), headers: headersIn(field("headers")) };
    /** @type {Explanation} */
    const explanation = await call("POST", "explain", request);
    const rows = [...explanation.tiers.map(chargedRow), ...explanation.skipped.map(skippedRow)];
    part("explanation").replaceChildren(element("p", "", summary(explanation)), element("ul", "", ...rows));
  } catch (error) {
    say("explain-error", error);
  }
});

/** @param {string} text */
function headersIn(text) {
  /** @type {Map<string, string[]>} */
  const headers = new Map();
  for (const [index, line] of text.split("\n").entries()) {
    if (!line.trim()) continue;
    const colon = line.indexOf(":");
    if (colon < 1) throw new Error(`Line ${index + 1} of the headers is not of the form "Name: value".`);
    const name = line.slice(0, colon).trim().toLowerCase();
    headers.set(name, [...(headers.get(name) ?? []), line.slice(colon + 1).trim()]);
  }
  return Object.fromEntries(headers);
}

/** @param {Explanation} explanation */
function summary({ client, readings, exempt, rejection, tiers }) {
  if (rejection) return `It gets ${rejection.status} before any tier counts it: ${rejection.reason}.`;
  const others = readings.length > 1 ? ` Its path is also read as ${readings.slice(1).join(", ")}.` : "";
  const paid = exempt ? "is exempt" : `pays in ${tiers.length} ${tiers.length === 1 ? "counter" : "counters"}`;
  return `This request from ${client} ${paid}.${others}`;
}

/** @param {Explanation["tiers"][number]} tier */
function chargedRow({ name, reason, key, cost, limit }) {
  const charge = element("span", "", `${reason}; costs ${cost} of ${count(limit)}, as `, button(key, "link key", "look-up", key));
  return element("li", "", badge("applies", "allowed"), element("strong", "", name), charge);
}

/** @param {Explanation["skipped"][number]} tier */
function skippedRow({ name, reason }) {
  return element("li", "skipped", badge("skipped"), element("strong", "", name), element("span", "", reason));
}
