// The history of all nodes: its chart, and the choice of a period, a tier and a bar.

import { call } from "./api.js";
import { barsNear, chart } from "./chart.js";
import { button, element, find, onAction, part, say, show } from "./dom.js";
import { brief, count } from "./format.js";
import { barsOf, OUTCOMES, sumOf, timeOfDay, timeRange, totalOf } from "./history.js";
import { showTiers } from "./tiers.js";
import { showTop } from "./top.js";

/** @import {Tier} from "./api.js" */
/** @import {Bar, History} from "./history.js" */

/** A longer period is more to read, so it is read less often. */
const HOUR = { minutes: 60, title: "The last hour", bar: 60, refreshMs: 1900 };
const PERIODS = [
  HOUR,
  { minutes: 360, title: "The last 6 hours", bar: 300, refreshMs: 10_000 },
  { minutes: 1440, title: "The last 24 hours", bar: 900, refreshMs: 30_000 },
];
const STOPPED = OUTCOMES.filter(({ stops }) => stops);
/** A finger is wider than a bar. */
const TOUCH_REACH = 14;

const filter = find("#tier-filter", HTMLSelectElement);
const area = part("chart");
/** @type {Set<string>} */
const leftOut = new Set();
/** @type {Tier[]} */
let tiers = [];
/** @type {{period: typeof HOUR, history: History} | undefined} */
let shown;
/** @type {Bar[]} */
let bars = [];
/** @type {{from: number, until: number, history?: History} | undefined} */
let chosen;
let dueAt = 0;
let loads = 0;

filter.addEventListener("change", draw);
part("ranking").addEventListener("change", draw);
part("period").addEventListener("change", () => {
  chosen = undefined;
  void load();
});
part("outcomes").addEventListener("change", ({ target }) => {
  if (!(target instanceof HTMLInputElement)) return;
  if (target.checked) leftOut.delete(target.value);
  else leftOut.add(target.value);
  draw();
});
area.addEventListener("click", (event) => {
  const reach = matchMedia("(pointer: coarse)").matches ? TOUCH_REACH : 0;
  const near = barsNear(bars, event.clientX - area.getBoundingClientRect().left, reach, area.clientWidth);
  const candidates = near.flatMap((index) => bars[index] ?? []);
  const bar = worstOf(candidates) ?? candidates[0];
  choose(bar?.until === chosen?.until ? undefined : bar);
});
area.addEventListener("keydown", (event) => {
  const busy = bars.filter(({ counts }) => sumOf(counts, OUTCOMES) > 0);
  const at = chosen?.until;
  /** @type {Record<string, Bar | undefined>} */
  const moves = {
    ArrowLeft: busy.filter(({ until }) => until < (at ?? Infinity)).at(-1) ?? busy[0],
    ArrowRight: busy.find(({ until }) => until > (at ?? 0)) ?? busy.at(-1),
    Enter: worstOf(bars) ?? busy.at(-1),
    Escape: undefined,
  };
  if (!(event.key in moves) || event.altKey || event.metaKey) return;
  event.preventDefault();
  choose(moves[event.key]);
});
onAction("choose-bar", (until) => {
  choose(bars.find((bar) => String(bar.until) === until));
  area.focus({ preventScroll: true });
});
new ResizeObserver(draw).observe(area);

/**
 * It doesn't wait for the history, which takes seconds to fail while Redis is frozen.
 * @param {Tier[]} latest
 */
export function showTraffic(latest) {
  tiers = latest;
  if (performance.now() >= dueAt) void load();
  draw();
}

async function load() {
  const minutes = Number(find("#period :checked", HTMLInputElement).value);
  const period = PERIODS.find((it) => it.minutes === minutes) ?? HOUR;
  const turn = ++loads;
  dueAt = Infinity;
  try {
    /** @type {[History, unknown]} */
    const [history] = await Promise.all([call("GET", `history?minutes=${minutes}`), loadChosen()]);
    if (turn !== loads) return;
    shown = { period, history };
    const lack = "Redis can't be read, so this shows only what this node has yet to store.";
    say("history-error", history.missing ? `${lack} ${history.missing}` : "");
    dueAt = performance.now() + (history.missing ? HOUR : period).refreshMs;
    draw();
  } catch (error) {
    if (turn !== loads) return;
    say("history-error", `This history is old. ${error instanceof Error ? error.message : error}`);
    dueAt = 0;
  }
}

async function loadChosen() {
  const bar = chosen;
  if (!bar) return;
  // The newest bar may end after the present minute, which is as far as history goes.
  const until = Math.min(bar.until, shown?.history.until ?? bar.until);
  bar.history = await call("GET", `history?minutes=${(until - bar.from) / 60}&until=${until}`);
}

/** @param {Bar | undefined} bar */
function choose(bar) {
  chosen = bar && { from: bar.from, until: bar.until };
  draw();
  loadChosen().then(draw, () => (dueAt = 0));
}

/**
 * The first of the bars in which most requests were turned away, if any were.
 * @param {Bar[]} some
 */
function worstOf(some) {
  const stopped = (/** @type {Bar} */ { counts }) => sumOf(counts, STOPPED);
  return some.filter(stopped).sort((a, b) => stopped(b) - stopped(a))[0];
}

function draw() {
  if (!shown) return showTiers(tiers);
  const { period, history } = shown;
  show(filter, [new Option("All tiers", ""), ...history.tiers.map(({ name = "" }) => new Option(name, name))]);
  bars = barsOf(history, filter.value, period.bar);
  const index = bars.findIndex(({ until }) => until === chosen?.until);
  if (index < 0) chosen = undefined;
  const bar = bars[index];
  const outcomes = OUTCOMES.filter(({ name }) => !leftOut.has(name));
  const note = history.missing ? "No history can be read" : "No request is on record for this period";
  area.replaceChildren(chart(bars, { outcomes, chosen: index, width: area.clientWidth, height: area.clientHeight, note }));
  drawOutcomes(bar);
  const present = history.until - 1;
  const title = bar ? timeRange(bar.from, bar.until, present) : period.title;
  drawChoice(bar, present);
  const began = history.since && history.since > history.from ? ` History begins with this process, at ${timeOfDay(history.since)}.` : "";
  say("history-note", `Requests in each ${period.bar === 60 ? "minute" : `${period.bar / 60} minutes`}, counted once in each tier that rules on them.${began}`);
  const scope = history.since === null && !history.missing ? "Every node" : "This node";
  say("history-scope", scope);
  say("tiers-scope", `${scope}, ${period.title.toLowerCase()}`);
  showTop({ history: chosen ? chosen.history : history, title, only: filter.value, tiers, present });
  showTiers(tiers, history, period.bar);
}

/**
 * Each figure is also the switch for its outcome. A bar keeps the period's list, so nothing moves.
 * @param {Bar | undefined} bar
 */
function drawOutcomes(bar) {
  const total = totalOf(bars);
  const figures = ["allowed", ...OUTCOMES.map(({ name }) => name).filter((name) => name !== "allowed")]
    .filter((name) => total[name] || name === "allowed" || name === "refused")
    .map((name) => {
      const box = Object.assign(document.createElement("input"), { type: "checkbox", value: name, checked: !leftOut.has(name) });
      const title = OUTCOMES.find((outcome) => outcome.name === name)?.title;
      const figure = (bar?.counts ?? total)[name] ?? 0;
      return element("label", name, element("span", "", box, title), element("strong", "", figure < 100_000 ? count(figure) : brief(figure)));
    });
  show(part("outcomes"), figures);
}

/**
 * @param {Bar | undefined} bar
 * @param {number} present
 */
function drawChoice(bar, present) {
  const worst = worstOf(bars);
  const words = (/** @type {Bar} */ { from, until, counts }) => `${timeRange(from, until, present)}: ${count(sumOf(counts, STOPPED))} turned away`;
  say("chosen-bar", bar ? `${words(bar)}.` : "");
  if (bar) show(part("choice"), [button("Show the whole period", "link", "choose-bar", "")]);
  else show(part("choice"), worst ? [button(`Peak at ${words(worst)}`, "link", "choose-bar", String(worst.until))] : []);
}
