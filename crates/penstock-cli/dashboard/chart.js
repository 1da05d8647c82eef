// Draws bars of requests as SVG: the large chart, and each tier's small one.

import { shape } from "./dom.js";
import { brief } from "./format.js";
import { OUTCOMES, sumOf, timeOfDay } from "./history.js";

/** @import {Bar} from "./history.js" */
/** @typedef {{name: string}[]} Outcomes */
/** @typedef {{left: number, right: number, top: number, bottom: number, most: number}} Frame */

const GRID_LINES = 4;
const LEFT = 38;
/** A few refusals among many requests still show. */
const LEAST_HEIGHT = 2;
const LABEL_WIDTH = 64;

/**
 * @param {Bar[]} bars
 * @param {{outcomes: Outcomes, chosen: number, width: number, height: number, note: string}} look
 *   `chosen` is a bar's index or -1, and `note` stands in an empty chart
 */
export function chart(bars, { outcomes, chosen, width, height, note }) {
  const highest = peak(bars, outcomes);
  const frame = { left: LEFT, right: width, top: 6, bottom: height - 22, most: roundStep(highest / GRID_LINES) * GRID_LINES };
  const step = (width - LEFT) / bars.length;
  const mark = { class: "chosen", x: LEFT + chosen * step - 1, y: 0, width: step + 2, height: frame.bottom + 4, rx: 2 };
  const middle = { x: (LEFT + width) / 2, y: frame.bottom * 0.4, "text-anchor": "middle" };
  return shape(
    "svg",
    { "aria-hidden": "true" },
    ...grid(frame),
    ...times(bars, frame),
    ...(chosen < 0 ? [] : [shape("rect", mark)]),
    ...stacks(bars, outcomes, frame),
    ...(highest > 0 ? [] : [shape("text", middle, note)]),
  );
}

/** @param {Bar[]} bars */
export function sparkline(bars) {
  const frame = { left: 0, right: 120, top: 1, bottom: 25, most: Math.max(1, peak(bars, OUTCOMES)) };
  return shape("svg", { class: "spark", "aria-hidden": "true" }, ...stacks(bars, OUTCOMES, frame));
}

/**
 * The indexes of the bars within `reach` pixels of `x`, nearest first.
 * @param {Bar[]} bars
 * @param {number} x
 * @param {number} reach
 * @param {number} width the chart's
 */
export function barsNear(bars, x, reach, width) {
  const step = (width - LEFT) / bars.length;
  const distance = (/** @type {number} */ index) => Math.abs(LEFT + (index + 0.5) * step - x);
  return [...bars.keys()].filter((index) => distance(index) <= Math.max(reach, step / 2)).sort((a, b) => distance(a) - distance(b));
}

/**
 * @param {Bar[]} bars
 * @param {Outcomes} outcomes
 */
function peak(bars, outcomes) {
  return Math.max(0, ...bars.map(({ counts }) => sumOf(counts, outcomes)));
}

/**
 * The smallest round number that is at least `least`.
 * @param {number} least
 */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  const steps = [1, 1.5, 2, 3, 4, 5, 6, 8].map((factor) => factor * power);
  return steps.find((step) => Number.isInteger(step) && step >= least) ?? 10 * power;
}

/** @param {Frame} frame */
function grid({ left, right, top, bottom, most }) {
  return Array.from({ length: GRID_LINES + 1 }, (_, index) => {
    const share = index / GRID_LINES;
    const y = Math.round(bottom - share * (bottom - top)) + 0.5;
    const label = shape("text", { x: left - 8, y: y + 4, "text-anchor": "end" }, brief(most * share));
    return shape("g", {}, shape("line", { x1: left, x2: right, y1: y, y2: y }), label);
  });
}

/**
 * @param {Bar[]} bars
 * @param {Frame} frame
 */
function times(bars, { left, right, bottom }) {
  const step = (right - left) / bars.length;
  const seconds = (bars[1]?.until ?? 60) - (bars[1]?.from ?? 0);
  const every = [10, 15, 30, 60, 120, 180, 360].find((minutes) => ((minutes * 60) / seconds) * step >= LABEL_WIDTH) ?? 720;
  return bars.flatMap(({ from }, index) => {
    const [x, start] = [left + index * step, new Date(from * 1000)];
    const isLabelled = (start.getHours() * 60 + start.getMinutes()) % every === 0 && x < right - 14;
    return isLabelled ? [shape("text", { x, y: bottom + 18, "text-anchor": "middle" }, timeOfDay(from))] : [];
  });
}

/**
 * One path for each outcome that occurs.
 * @param {Bar[]} bars
 * @param {Outcomes} outcomes
 * @param {Frame} frame
 */
function stacks(bars, outcomes, { left, right, top, bottom, most }) {
  const step = (right - left) / bars.length;
  const width = step > 3 ? step * 0.8 : step;
  const tops = bars.map(() => bottom);
  return outcomes.flatMap(({ name }) => {
    const pieces = bars.map(({ counts }, index) => {
      const count = counts[name];
      if (!count) return "";
      const height = Math.max(LEAST_HEIGHT, (count / most) * (bottom - top));
      tops[index] = (tops[index] ?? bottom) - height;
      return `M${left + index * step + (step - width) / 2},${tops[index]}h${width}v${height}h${-width}Z`;
    });
    return pieces.some(Boolean) ? [shape("path", { class: `stack-of ${name}`, d: pieces.join("") })] : [];
  });
}
