// Turns the tiers' running totals into requests a second.

/** @import {Outcome, Tier} from "./api.js" */
/** @typedef {{at: number} & Record<Outcome, number>} Point `at` is in seconds */

/** @type {Outcome[]} */
export const OUTCOMES = ["allowed", "refused", "shadow_refused"];
export const KEPT_SECONDS = 300;
/** A rate spans this many readings, so that a request every few seconds is not a row of spikes. */
const SMOOTHING = 3;

/** @type {{at: number, totals: Map<string, Tier["totals"]>}[]} */
let readings = [];

/** @param {Tier[]} tiers */
export function record(tiers) {
  const at = Date.now() / 1000;
  readings = readings.filter((reading) => reading.at > at - KEPT_SECONDS && reading.at < at);
  readings.push({ at, totals: new Map(tiers.map((tier) => [tier.name, tier.totals])) });
}

/**
 * @param {string} only a tier's name, or "" for the sum of all
 * @returns {Point[]} oldest first
 */
export function rates(only) {
  return readings.slice(1).map((reading, index) => {
    const earlier = readings[Math.max(0, index + 1 - SMOOTHING)] ?? reading;
    const point = { at: reading.at, allowed: 0, refused: 0, shadow_refused: 0 };
    for (const [name, totals] of reading.totals) {
      const before = earlier.totals.get(name);
      if (!before || (only && name !== only)) continue;
      for (const outcome of OUTCOMES) {
        // Totals fall only when the node restarts.
        point[outcome] += Math.max(0, totals[outcome] - before[outcome]) / (reading.at - earlier.at);
      }
    }
    return point;
  });
}
