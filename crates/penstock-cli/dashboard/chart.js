// Draws rates as SVG: the large chart, and each tier's small one.

import { shape } from "./dom.js";
import { brief, span } from "./format.js";
import { KEPT_SECONDS, OUTCOMES } from "./history.js";

/** @import {Point} from "./history.js" */
/** @typedef {{left: number, right: number, top: number, bottom: number, seconds: number, most: number}} Frame */

const GRID_LINES = 4;

/**
 * @param {Point[]} points
 * @param {number} width
 * @param {number} height
 */
export function chart(points, width, height) {
  const covered = (points.at(-1)?.at ?? 0) - (points[0]?.at ?? 0);
  const seconds = [60, 120, 180].find((length) => covered <= length * 1.5) ?? KEPT_SECONDS;
  const shown = latest(points, seconds);
  const most = roundStep(peak(shown) / GRID_LINES) * GRID_LINES;
  const frame = { left: 34, right: width, top: 6, bottom: height - 22, seconds, most };
  const middle = { x: (frame.left + width) / 2, y: frame.bottom * 0.4, "text-anchor": "middle" };
  const note = peak(shown) === 0 ? [shape("text", middle, "Waiting for requests")] : [];
  return shape("svg", {}, ...axes(frame), ...series(shown, frame), ...note);
}

/** @param {Point[]} points */
export function sparkline(points) {
  const shown = latest(points, 60);
  const frame = { left: 0, right: 120, top: 1, bottom: 25, seconds: 60, most: Math.max(1, peak(shown)) };
  return shape("svg", { class: "spark", "aria-hidden": "true" }, ...series(shown, frame));
}

/**
 * @param {Point[]} points
 * @param {number} seconds
 */
function latest(points, seconds) {
  const end = points.at(-1)?.at ?? 0;
  return points.filter((point) => point.at >= end - seconds);
}

/** @param {Point[]} points */
function peak(points) {
  return Math.max(0, ...points.flatMap((point) => OUTCOMES.map((outcome) => point[outcome])));
}

/**
 * The smallest round number that is at least `least`.
 * @param {number} least
 */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return power * ([1, 2, 3, 5].find((factor) => factor * power >= least) ?? 10);
}

/** @param {Frame} frame */
function axes({ left, right, top, bottom, seconds, most }) {
  return Array.from({ length: GRID_LINES + 1 }, (_, index) => {
    const share = index / GRID_LINES;
    const y = Math.round(bottom - share * (bottom - top)) + 0.5;
    const anchor = index === 0 ? "start" : index === GRID_LINES ? "end" : "middle";
    const time = index === GRID_LINES ? "now" : `−${span(seconds * (1 - share))}`;
    return shape(
      "g",
      {},
      shape("line", { x1: left, x2: right, y1: y, y2: y }),
      shape("text", { x: left - 8, y: y + 4, "text-anchor": "end" }, brief(most * share)),
      shape("text", { x: left + share * (right - left), y: bottom + 18, "text-anchor": anchor }, time),
    );
  });
}

/**
 * @param {Point[]} points
 * @param {Frame} frame
 */
function series(points, { left, right, top, bottom, seconds, most }) {
  const end = points.at(-1)?.at ?? 0;
  const seen = OUTCOMES.filter((outcome) => points.some((point) => point[outcome] > 0));
  return seen.map((outcome) => {
    const spots = points.map((point) => ({
      x: right - ((end - point.at) / seconds) * (right - left),
      y: bottom - (point[outcome] / most) * (bottom - top),
    }));
    // Each curve's handles are the reading itself, so the line never overshoots the data.
    const curves = spots.map(({ x, y }, index) => {
      const next = spots[index + 1] ?? { x, y };
      return `${index === 0 ? `M${x},${y}` : ""}Q${x},${y} ${(x + next.x) / 2},${(y + next.y) / 2}`;
    });
    const line = curves.join("");
    const area = `${line}V${bottom}H${spots[0]?.x}Z`;
    return shape("g", { class: outcome }, shape("path", { class: "area", d: area }), shape("path", { class: "line", d: line }));
  });
}
