// A page can read the limit headers, whatever CORS headers the application sets itself.

import assert from "node:assert/strict";
import { test } from "node:test";

import Fastify from "fastify";
import penstock from "penstock-limiter/fastify";

import { FRAMEWORKS } from "./frameworks.mjs";
import { limiterOf } from "./support.mjs";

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
