// A page can read the limit headers, whatever CORS headers the application sets itself.

import assert from "node:assert/strict";
import { test } from "node:test";

import express from "express";
import Fastify from "fastify";
import { limit } from "penstock-limiter/express";
import penstock from "penstock-limiter/fastify";

import { FRAMEWORKS } from "./frameworks.mjs";
import { limiterOf, serve } from "./support.mjs";

const origin = "https://app.example";
const POLICY = { response: { cors_origins: [origin], headers: ["x-ratelimit"] }, tier: [{ name: "all", limit: 2, window: "1h" }] };
const OURS = ["retry-after", "x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset"];

function lists({ headers }) {
  return [headers["access-control-expose-headers"], headers.vary].map((list) => list.toLowerCase().split(/\s*,\s*/).sort());
}

for (const [name, mount] of Object.entries(FRAMEWORKS)) {
  test(`${name} adds to the lists that a handler sets, and repeats no item`, async (t) => {
    const own = {
      "/other": { "Access-Control-Expose-Headers": "X-Total", Vary: "Cookie" },
      "/same": { "Access-Control-Expose-Headers": "retry-after,X-Total", Vary: "Cookie,origin" },
    };
    const ask = await mount(t, limiterOf(t, POLICY), (_, { url }) => ({ headers: own[url] }));
    for (const path in own) {
      assert.deepEqual(lists(await ask(`GET ${path}`, { headers: { origin } })), [[...OURS, "x-total"], ["cookie", "origin"]], path);
    }
  });
}

test("a Fastify hook's lists are added to on a refusal too, and its cookies are kept", async (t) => {
  const own = { "access-control-expose-headers": "X-Total", vary: "Origin", "set-cookie": ["a=1", "b=2"] };
  const app = Fastify().addHook("onRequest", async (_, reply) => void reply.headers(own));
  await app.register(penstock, { limiter: limiterOf(t, POLICY) });
  app.get("/", async () => "ok");
  for (const status of [200, 200, 429]) {
    const reply = await app.inject({ url: "/", headers: { origin } });
    assert.deepEqual([reply.statusCode, reply.headers["set-cookie"]], [status, own["set-cookie"]]);
    assert.deepEqual(lists(reply), [[...OURS, "x-total"], ["origin"]]);
  }
});

test("a refusal grants access, and a reply that goes in its place has only the application's grant", async (t) => {
  const tiers = [{ name: "none", limit: 0, window: "1h", manual: true }, { name: "some", limit: 9, window: "1h", manual: true }];
  const limiter = limiterOf(t, { ...POLICY, tier: tiers });
  const own = (req, res, next) => next(void (req.query.own && res.set("Access-Control-Allow-Origin", "*")));
  const lenient = limit(limiter, { tier: "none", onRefusal: (req, res, next) => next() });
  const ok = (req, res) => res.status(200).send("ok");
  const app = express().use(own).get("/refused", limit(limiter, { tier: "none" })).get("/served", lenient, ok);
  const ask = await serve(t, app.get("/admitted", lenient, limit(limiter, { tier: "some" }), ok));
  const grant = async (path) => {
    const { headers } = await ask(`GET ${path}`, { headers: { origin } });
    return [headers["access-control-allow-origin"], headers["access-control-allow-credentials"]];
  };
  for (const path of ["/refused", "/refused?own=1"]) assert.deepEqual(await grant(path), [origin, "true"], path);
  for (const path of ["/served", "/admitted"]) {
    assert.deepEqual(await grant(path), [undefined, undefined], path);
    assert.deepEqual(await grant(`${path}?own=1`), ["*", undefined], path);
  }
});

test("writeHead's arguments mean what they do to Node", async (t) => {
  const heads = {
    "/object": [{ "content-length": 99, "Content-Length": 2, "": "skipped", "Set-Cookie": ["a=1", "b=2"] }],
    "/list": ["Fine", ["Set-Cookie", "a=1", "Set-Cookie", "b=2"]],
  };
  const app = express().set("env", "test").use(limit(limiterOf(t, { ...POLICY, tier: [{ ...POLICY.tier[0], limit: 3 }] })));
  app.get("/no-status", (req, res) => res.writeHead(undefined, { "Set-Cookie": "a=1" }));
  const ask = await serve(t, app.use((req, res) => res.writeHead(200, ...heads[req.url]).end("ok")));
  const failed = await ask("GET /no-status", { headers: { origin } });
  assert.deepEqual([failed.status, failed.headers["set-cookie"]], [500, undefined]);
  for (const path in heads) {
    const { text, headers } = await ask(`GET ${path}`, { headers: { origin } });
    assert.deepEqual([text, headers["set-cookie"], headers.vary], ["ok", ["a=1", "b=2"], "Origin"], path);
  }
});
