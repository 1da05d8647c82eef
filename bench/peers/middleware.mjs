// An Express middleware alone, on requests and responses that Express has prepared, with no socket.
// Arguments: one of `CONTENDERS`; and a Redis URL, for two stacked limits there. It answers each line of its input:
// `memory` with bytes for each address, and milliseconds to run for with microseconds of CPU for each request.

import assert from "node:assert/strict";
import { IncomingMessage, ServerResponse } from "node:http";
import { createInterface } from "node:readline";
import { setImmediate as turn } from "node:timers/promises";

import express from "express";
import { rateLimit } from "express-rate-limit";
import { createLimiter } from "penstock-limiter";
import { limit } from "penstock-limiter/express";
import { RedisStore } from "rate-limit-redis";
import { createClient } from "redis";

/** @typedef {[express.Request, express.Response]} Exchange */

const [contender, url] = process.argv.slice(2);
const AMPLE = 1_000_000_000;
const WINDOWS = url ? [600_000, 3_600_000] : [600_000];
const IN_FLIGHT = 32;
const HEADERS = {
  host: "api.example.com",
  "user-agent": "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
  accept: "application/json",
  "accept-encoding": "gzip, deflate, br",
  "accept-language": "en-US,en;q=0.5",
  connection: "keep-alive",
};

/** @type {Exchange} */
let prepared;
// How Express sets its objects up decides what it costs to touch them.
const app = express().use((req, res) => void (prepared = [req, res]));
const redis = url ? await createClient({ url }).connect() : undefined;

// The three that the peer sends.
const THREE_HEADERS = { headers: /** @type {["x-ratelimit"]} */ (["x-ratelimit"]) };

/** @type {(response?: typeof THREE_HEADERS, isTimed?: boolean) => express.RequestHandler[]} */
function penstock(response, isTimed) {
  const tier = WINDOWS.map((length) => ({ name: `per-${length}`, limit: AMPLE, window: `${length}ms` }));
  const limiter = createLimiter({ tier, response, store: { url, timeout: "5s", on_error: "refuse" } });
  if (isTimed) limiter.metrics();
  return [limit(limiter)];
}

/** @returns {express.RequestHandler[]} */
function peer() {
  return WINDOWS.map((windowMs) => {
    const store = redis && new RedisStore({ prefix: `${windowMs}:`, sendCommand: (...words) => redis.sendCommand(words) });
    return rateLimit({ limit: AMPLE, windowMs, store });
  });
}

/** @type {Record<string, () => express.RequestHandler[]>} */
const CONTENDERS = {
  penstock: () => penstock(THREE_HEADERS),
  defaults: () => penstock(),
  timed: () => penstock(THREE_HEADERS, true),
  peer,
  nothing: () => [(_req, _res, next) => next()],
};
const stack = CONTENDERS[contender]();

/** @type {(client: number) => Exchange} */
function exchange(client) {
  const remoteAddress = [11, client >> 16, (client >> 8) & 255, client & 255].join(".");
  const req = new IncomingMessage(/** @type {any} */ ({ remoteAddress }));
  app(Object.assign(req, { method: "GET", url: "/clips", headers: { ...HEADERS } }), new ServerResponse(req));
  return prepared;
}

/** @type {(exchanges: Exchange[]) => Promise<void>} */
function decide(exchanges) {
  return new Promise((resolve, reject) => {
    let undecided = exchanges.length;
    /** @type {(req: express.Request, res: express.Response, place: number) => unknown} */
    const step = (req, res, place) => {
      if (place < stack.length) return stack[place](req, res, (error) => (error ? reject(error) : step(req, res, place + 1)));
      return --undecided === 0 && resolve();
    };
    for (const [req, res] of exchanges) step(req, res, 0);
  });
}

/** @type {(exchanges: Exchange[]) => void} */
function end(exchanges) {
  for (const [, res] of exchanges) {
    // What a sent response has, so that the work at its end is measured too.
    /** @type {any} */ (res)._header = "sent";
    res.finished = true;
    res.emit("close");
  }
}

/** @type {(first: number, clients: number) => Promise<number>} */
async function batch(first, clients) {
  const exchanges = Array.from({ length: IN_FLIGHT }, (_, index) => exchange((first + index) % clients));
  const before = process.cpuUsage();
  await decide(exchanges);
  end(exchanges);
  const { user, system } = process.cpuUsage(before);
  for (const [, res] of exchanges) assert.equal(Number(res.getHeader("x-ratelimit-remaining")) < AMPLE, contender !== "nothing");
  await turn();
  return user + system;
}

/** @returns {Promise<number>} */
async function redisMicros() {
  const info = (await redis?.info("cpu")) ?? "";
  return [...info.matchAll(/^used_cpu_(?:sys|user):([\d.]+)/gm)].reduce((sum, found) => sum + Number(found[1]) * 1e6, 0);
}

let sent = 0;

/** @type {(span: number) => Promise<number>} */
async function cpu(span) {
  for (; sent < 20_000; sent += IN_FLIGHT) await batch(sent, 10_000);
  const [sentBefore, redisBefore, deadline] = [sent, await redisMicros(), performance.now() + span];
  let micros = 0;
  for (; performance.now() < deadline; sent += IN_FLIGHT) micros += await batch(sent, 10_000);
  return (micros + (await redisMicros()) - redisBefore) / (sent - sentBefore);
}

/** @type {(clients: number, requests: number) => Promise<number>} */
async function residentAfter(clients, requests) {
  for (let first = 0; first < requests; first += IN_FLIGHT) await batch(first, clients);
  for (let round = 0; round < 3; round++) await turn(globalThis.gc?.());
  return process.memoryUsage.rss();
}

/** @returns {Promise<number>} */
async function memory() {
  const before = await residentAfter(1, 100_000);
  const after = await residentAfter(1e6, 1e6);
  // A store that had forgotten clients would look small.
  const sample = Array.from({ length: 1000 }, (_, index) => exchange(index * 1000 + 1));
  await decide(sample);
  for (const [, res] of sample) assert.equal(Number(res.getHeader("x-ratelimit-remaining")), AMPLE - 2);
  return (after - before) / 1e6;
}

for await (const line of createInterface(process.stdin)) console.log(await (line === "memory" ? memory() : cpu(Number(line))));
redis?.destroy();
