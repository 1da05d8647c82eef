import assert from "node:assert/strict";
import { once } from "node:events";
import http2 from "node:http2";
import { test } from "node:test";

import Fastify from "fastify";
import penstock from "penstock-limiter/fastify";

import { assertSlotIsHeld, ONE_SLOT, openStreams } from "./slots.mjs";
import { assertNoneEscapes } from "./spellings.mjs";
import { client, limiterOf, redis, statuses, until, warnings } from "./support.mjs";

const tier = (name, limit, more) => ({ name, limit, window: "60s", ...more });
const ok = async () => "ok";

async function limited(t, policy, options, serverOptions) {
  const app = Fastify(serverOptions);
  await app.register(penstock, { limiter: limiterOf(t, policy), ...options });
  return app;
}

async function listen(t, app) {
  await app.listen({ port: 0, host: "127.0.0.1" });
  t.after(() => (app.server.closeAllConnections(), app.close()));
  const { port } = app.server.address();
  return Object.assign(client({ port }), { port });
}

test("counts, unknown routes too, and refuses with the policy's reply", async (t) => {
  const app = await limited(t, [tier("all", 2)]);
  const ask = await listen(t, app.get("/", async (request) => request.rateLimit));
  const first = await ask("GET /");
  assert.deepEqual([JSON.parse(first.text).remaining, first.headers["x-ratelimit-remaining"]], [1, "1"]);
  assert.equal((await ask("GET /unknown")).status, 404);
  const { status, headers, text } = await ask("GET /");
  assert.deepEqual([status, headers["content-type"]], [429, "application/problem+json"]);
  assert.ok(headers["retry-after"] > 0);
  assert.deepEqual(JSON.parse(text)["violated-policies"], ["all"]);
});

test("a route's tier displaces the fallback, and `false` leaves a route alone", async (t) => {
  const app = await limited(t, [tier("rest", 1, { fallback: true }), tier("named", 2, { manual: true })]);
  app.get("/named", { config: { penstock: { tier: "named" } } }, ok);
  app.get("/own", { config: { penstock: { tier: tier("own", 3) } } }, ok);
  app.get("/free", { config: { penstock: false } }, ok).get("/rest", ok);
  for (const [url, passes] of [["/named", 2], ["/own", 3], ["/free", 5], ["/rest", 1]]) {
    const seen = await statuses(5, async () => ({ status: (await app.inject(url)).statusCode }));
    assert.deepEqual(seen, Array(5).fill(200).fill(429, passes), url);
  }
});

test("a mistake in the options or a route is thrown at the start", async (t) => {
  const app = await limited(t, [tier("all", 1)]);
  assert.throws(() => app.get("/a", { config: { penstock: { tier: "missing" } } }, ok), /missing/);
  assert.throws(() => app.get("/b", { config: { penstock: { max: 3 } } }, ok), /no option `max`/);
  await assert.rejects(async () => await Fastify().register(penstock, {}), /what createLimiter returned/);
});

for (const routerOptions of [{}, { caseSensitive: false, ignoreTrailingSlash: true, ignoreDuplicateSlashes: true, useSemicolonDelimiter: true }]) {
  test(`no spelling escapes under ${JSON.stringify(routerOptions)}`, async (t) => {
    const routes = (app) => listen(t, app.register(async (api) => api.post("/tokens/:id/mint", ok), { prefix: "/api" }));
    const app = await limited(t, [tier("mint", 0, { routes: ["POST /api/tokens/:id/mint"] })], {}, { routerOptions });
    await assertNoneEscapes(await routes(Fastify({ routerOptions })), await routes(app));
  });
}

test("reports a tier whose routes match nothing, though the routes came first", async (t) => {
  const seen = warnings(t, "PENSTOCK_UNMATCHED_TIER");
  const routes = { bare: "POST /login", verb: "GET /api/login", whole: "POST /api/login", open: "/api/logs/a/b", user: "/api/users/7/x" };
  const limiter = limiterOf(t, Object.entries(routes).map(([name, route]) => tier(name, 1, { routes: [route] })));
  const app = Fastify().post("/api/login", ok).get("/api/logs/*", ok).get("/api/users/:id/x", ok).get("/api/users/:name", ok);
  const ask = await listen(t, app.register(penstock, { limiter }));
  assert.deepEqual(seen.map((message) => /`(\w+)`/.exec(message)[1]), ["bare", "verb"]);
  assert.deepEqual(await statuses(2, () => ask("POST /api/login")), [200, 429]);
});

test("reports that it limits nothing, unless a route names a tier", async (t) => {
  const seen = warnings(t, "PENSTOCK_NO_TIERS");
  const start = async (config) => {
    const app = await Fastify().register(penstock, { limiter: limiterOf(t, [tier("manual", 1, { manual: true })]) });
    await app.get("/", { config }, async () => "ok").inject("/");
    return seen.length;
  };
  assert.deepEqual([await start({ penstock: { tier: "manual" } }), await start({})], [0, 1]);
});

test("over HTTP/2, a body isn't sent until Redis has its slot", async (t) => {
  const { url, child } = await redis(t);
  const limiter = limiterOf(t, { store: { url, timeout: "20s" }, tier: [ONE_SLOT] });
  const [app, order] = [await Fastify({ http2: true }).register(penstock, { limiter }), []];
  app.get("/", async () => {
    child.kill("SIGSTOP");
    setTimeout(() => order.push("thawed") && child.kill("SIGCONT"), 50);
    return "ok";
  });
  const session = http2.connect(await app.listen({ port: 0, host: "127.0.0.1" }));
  t.after(() => (session.destroy(), app.close()));
  const stream = session.request({ ":path": "/" });
  stream.on("data", (text) => order.push(String(text)));
  await once(stream, "end");
  assert.deepEqual(order, ["thawed", "ok"]);
});

test("registered twice, it charges once", async (t) => {
  const limiter = limiterOf(t, [tier("all", 5), tier("users", 9, { key: "attr:user" })]);
  const app = Fastify().register(penstock, { limiter });
  app.register(async (inner) => (await inner.register(penstock, { limiter }), inner.get("/", ok)));
  assert.equal((await (await listen(t, app))("GET /")).headers["x-ratelimit-remaining"], "4");
});

test("attrs see what a route's preHandler set, and a request that it turns away still pays", async (t) => {
  const attrs = async (request) => ({ user: request.user.id });
  const app = await limited(t, [tier("all", 6), tier("users", 1, { key: "attr:user" })], { attrs });
  const preHandler = async (request, reply) => {
    if (request.headers.user === undefined) return reply.code(401).send();
    request.user = { id: request.headers.user };
  };
  const ask = await listen(t, app.get("/", { preHandler }, ok).get("/forgotten", ok));
  assert.equal((await ask("GET /forgotten")).status, 500);
  assert.deepEqual(await statuses(3, (at) => ask("GET /", { headers: { user: "aba"[at] } })), [200, 200, 429]);
  assert.deepEqual(await statuses(3, () => ask("GET /")), [401, 401, 429]);
});

test("a body key is charged before the route's hooks, and a body that can't be parsed still pays", async (t) => {
  const app = await limited(t, [tier("all", 5), tier("login", 1, { key: "body:email", routes: ["POST /login"] })]);
  const ask = await listen(t, app.post("/login", { preHandler: async (_, reply) => reply.code(401).send() }, ok));
  assert.deepEqual(await statuses(3, (at) => ask("POST /login", { body: { email: "aba"[at] } })), [401, 401, 429]);
  const broken = { body: "{", headers: { "content-type": "application/json" } };
  assert.deepEqual(await statuses(3, () => ask("POST /login", broken)), [400, 400, 429]);
});

test("the client's address follows the policy, then trustProxy", async (t) => {
  const seen = async (trustProxy, clients) => {
    const app = await limited(t, { clients, tier: [tier("all", 1)] }, {}, { trustProxy });
    const ask = await listen(t, app.get("/", ok));
    const replies = [1, 2].map((end) => () => ask("GET /", { headers: { "x-forwarded-for": `203.0.113.${end}` } }));
    return [await replies[0](), await replies[1]()];
  };
  assert.equal((await seen(false))[1].status, 429);
  assert.equal((await seen("127.0.0.1"))[1].status, 200);
  assert.equal((await seen(true, { trusted_proxies: ["127.0.0.1"] }))[1].status, 200);
  assert.equal((await seen("127.0.0.1", { trusted_proxies: ["10.0.0.1"] }))[1].status, 429);
  assert.match((await seen(true))[0].text, /`trustProxy` trusts every proxy/);
});

test("skip and onRefusal", async (t) => {
  const options = { skip: (request) => request.url === "/?free", onRefusal: (_, reply, { tiers }) => reply.send(`no: ${tiers}`) };
  const ask = await listen(t, (await limited(t, [tier("all", 0)], options)).get("/", ok));
  assert.equal((await ask("GET /?free")).status, 200);
  const { status, text } = await ask("GET /");
  assert.deepEqual([status, text], [429, "no: all"]);
});

for (const store of ["memory", "Redis"]) {
  test(`in ${store}, only failures count, and a slot is held until the response ends or the client leaves`, async (t) => {
    const url = store === "Redis" ? (await redis(t)).url : "memory";
    const app = await limited(t, { store: { url }, tier: [ONE_SLOT, tier("login", 1, { count: "failures", routes: ["/login"] })] });
    const streams = openStreams();
    app.get("/", ok).get("/stream", async () => streams.open());
    const ask = await listen(t, app.get("/login", async ({ query }, reply) => reply.code(Number(query.status)).send()));
    assert.deepEqual(await statuses(4, (at) => ask(`GET /login?status=${[200, 200, 401, 200][at]}`)), [200, 200, 401, 429]);
    await until("the slot is free", async () => (await ask("GET /")).status === 200);
    await assertSlotIsHeld(ask, streams);
  });
}

test("another plugin's read-only request.rateLimit stands", async (t) => {
  const app = Fastify().decorateRequest("rateLimit", { getter: () => "theirs" });
  await app.register(penstock, { limiter: limiterOf(t, [tier("all", 1)]) });
  app.get("/", async (request) => request.rateLimit);
  assert.deepEqual([(await app.inject("/")).body, (await app.inject("/")).statusCode], ["theirs", 429]);
});
