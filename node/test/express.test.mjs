import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import { join } from "node:path";
import { describe, test } from "node:test";
import { gzipSync } from "node:zlib";

import express5 from "express";
import express4 from "express4";
import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { limit } from "penstock-limiter/express";

import { folder, limiterOf, redis, serve, statuses, until, warnings } from "./support.mjs";

const tier = (name, limit, more) => ({ name, limit, window: "60s", ...more });
const ok = (req, res) => res.send("ok");
// eslint-disable-next-line no-unused-vars -- Express knows an error handler by its four parameters.
const showError = (error, req, res, next) => res.status(error.statusCode ?? 500).send(error.message);

for (const [version, express] of [[4, express4], [5, express5]]) {
  describe(`Express ${version}`, () => {
    test("counts, sets the headers and req.rateLimit, and refuses", async (t) => {
      const app = express().use(limit(limiterOf(t, [tier("all", 2)])));
      const ask = await serve(t, app.get("/", (req, res) => res.json(req.rateLimit)));
      const first = await ask("GET /");
      const { resetTime, ...figures } = JSON.parse(first.text);
      assert.deepEqual(figures, { limit: 2, remaining: 1, used: 1 });
      assert.equal(first.headers["x-ratelimit-remaining"], "1");
      assert.equal(first.headers["x-ratelimit-reset"], String(Math.ceil(Date.parse(resetTime) / 1000)));
      await ask("GET /");
      const refused = await ask("GET /");
      assert.equal(refused.status, 429);
      assert.equal(refused.headers["content-type"], "application/problem+json");
      assert.ok(Number(refused.headers["retry-after"]) > 0);
      assert.deepEqual(JSON.parse(refused.text)["violated-policies"], ["all"]);
    });

    test("no spelling that reaches a handler escapes its tier", async (t) => {
      const limiter = limiterOf(t, [tier("login", 0, { routes: ["POST /api/auth/login"] })]);
      const appWith = (...before) => express().use("/api", ...before, express.Router().use("/auth", express.Router().post("/login", ok)));
      const [open, limited] = [await serve(t, appWith()), await serve(t, appWith(limit(limiter)))];
      const ends = ["", "/", "//", "?a=b", "#a", "/#", "/?", ";a", "\\#", "\u00a0#"];
      const paths = ["/api/auth/login", "/API/Auth/LOGIN", "/api//auth/login", "/api/auth//login", "/api//auth//login"];
      paths.push("/api\\auth\\login", "/api/auth/%6cogin", "http://a/api/auth/login", "HTTP://a:1/api/auth\\login", "//a@b/api/auth/login");
      let reached = 0;
      for (const target of paths.flatMap((path) => ends.map((end) => path + end))) {
        if ((await open(`POST ${target}`)).status !== 200) continue;
        reached += 1;
        assert.equal((await limited(`POST ${target}`)).status, 429, target);
      }
      assert.ok(reached > 20, `${reached} reached the handler`);
    });

    test("mounted before sign-in and after it, it charges once and sends each header once", async (t) => {
      const user = tier("user", 5, { key: "attr:user", on_missing_key: "skip" });
      const limiter = limiterOf(t, { tier: [tier("global", 10), user], response: { headers: ["draft-8"] } });
      const app = express().use(limit(limiter), limit(limiter, { attrs: async () => ({ user: 42 }) }));
      const ask = await serve(t, app.use(ok));
      await ask("GET /");
      assert.match((await ask("GET /")).headers.ratelimit, /^"global";r=8;t=\d+, "user";r=3;t=\d+$/);
    });

    test("a mount without attrs leaves an attr: tier to the mount that the request will meet, and to no other", async (t) => {
      const limiter = limiterOf(t, [tier("user", 1, { key: "attr:user" }), tier("own", 9, { manual: true })]);
      const attrs = (req) => ({ user: req.query.user });
      const app = express().use(limit(limiter)).get("/public", ok).use("/files", ok);
      app.use("/api", express.Router().get("/named", limit(limiter, { tier: "own", attrs, skip: (req) => "skip" in req.query }), ok));
      const ask = await serve(t, express().use("/shop", app.use(limit(limiter, { attrs })).get("/", ok)));
      const as = (path, users) => statuses(users.length, (n) => ask(`GET /shop${path}user=${users[n]}`));
      assert.deepEqual(await as("/?", "aba"), [200, 200, 429]);
      assert.deepEqual(await as("/api/named?", "cdc"), [200, 200, 429]);
      assert.deepEqual(await as("/api/named?skip&", "ee"), [200, 429]);
      assert.equal((await limiter.peek("own", "127.0.0.1")).remaining, 7);
      assert.deepEqual(await as("/public?", "fg"), [200, 429]);
      assert.deepEqual(await as("/files?", "h"), [429]);
    });

    test("an attr: tier that no mount supplies is reported", async (t) => {
      const seen = warnings(t, "PENSTOCK_NO_ATTRS");
      const limiter = limiterOf(t, [tier(`user${version}`, 1, { key: "attr:user", on_missing_key: "skip" })]);
      await (await serve(t, express().use(limit(limiter), ok)))("GET /");
      assert.match(seen.join(), /tier `user\d` reads an `attr:` part/);
    });

    test("under app.use, each route has its own `route` counter, and no path makes a new one", async (t) => {
      const limiter = limiterOf(t, [tier("each", 1, { key: ["ip", "route"] })]);
      const router = () => express.Router().get("/:id", limit(limiter), ok);
      const ask = await serve(t, express().use(limit(limiter)).get("/a/:id", ok).use("/b", router()).use("/c/:name", router()));
      const paths = ["/a/1", "/b/1", "/c/x/1", "/none", "/A/2", "/B/2", "/c/y/2", "/other"];
      assert.deepEqual(await statuses(8, (n) => ask(`GET ${paths[n]}`)), [200, 200, 200, 404, 429, 429, 429, 429]);
    });

    test("req.rateLimit is the latest limiter's, and a header is read once a reload names it", async (t) => {
      const limiter = limiterOf(t, [tier("all", 5)]);
      const other = (req, res, next) => next(void (req.rateLimit = { limit: 77 }));
      const show = (req, res) => res.json({ ...req.rateLimit }.limit ?? "none");
      const app = express().get("/none", show).get("/theirs", limit(limiter), other, show).get("/ours", other, limit(limiter), show);
      const defines = (writable) => (req, res, next) => next(void Object.defineProperty(req, "rateLimit", { value: { limit: 77 }, writable }));
      app.get("/defined", defines(true), limit(limiter), show).get("/fixed", defines(false), limit(limiter), show);
      const ask = await serve(t, app.get("/plain", limit(limiter), show));
      const headers = (key) => ({ headers: { "x-key": key } });
      for (const [path, text] of Object.entries({ none: '"none"', plain: "5", defined: "5", fixed: "77", theirs: "77", ours: "5" })) {
        assert.equal((await ask(`GET /${path}`, headers("a"))).text, text, path);
      }
      limiter.reload({ tier: [tier("all", 1, { key: "header:x-key" })] });
      assert.deepEqual(await statuses(3, (n) => ask("GET /ours", headers("aba"[n]))), [200, 200, 429]);
      assert.equal((await ask("GET /ours", { headers: { x_key: "c" } })).status, 400);
    });

    test("async attrs give the key, and attrs that fail are an error", async (t) => {
      const limiter = limiterOf(t, [tier("user", 1, { key: "attr:user", manual: true })]);
      const app = express();
      const failing = { throws: () => ({}).user.id, rejects: () => Promise.reject(), text: () => "42", promise: () => ({ user: Promise.resolve(1) }) };
      for (const [name, attrs] of Object.entries(failing)) app.get(`/${name}`, limit(limiter, { tier: "user", attrs }), ok);
      app.get("/as/:id", limit(limiter, { tier: "user", attrs: async (req) => ({ user: req.params.id }) }), ok);
      const ask = await serve(t, app.use(showError));
      assert.deepEqual(await statuses(3, (n) => ask(`GET /as/${"aba"[n]}`)), [200, 200, 429]);
      assert.equal((await limiter.peek("user", "b")).remaining, 0);
      for (const name in failing) assert.equal((await ask(`GET /${name}`)).status, 500, name);
    });

    test("an inline tier counts only failures, and its headers show the refund", async (t) => {
      const login = limit(limiterOf(t, {}), { tier: tier("login", 2, { count: "failures" }) });
      const ask = await serve(t, express().post("/:status", login, (req, res) => res.sendStatus(Number(req.params.status))));
      assert.equal((await ask("POST /200")).headers["x-ratelimit-remaining"], "2");
      assert.deepEqual(await statuses(5, (n) => ask(`POST /${n % 2 ? 401 : 200}`)), [200, 401, 200, 401, 429]);
    });

    test("a slot is held until the response ends or the client leaves, pipelined or not", async (t) => {
      const limiter = limiterOf(t, [{ name: "slots", limit: 2, algorithm: "concurrency" }]);
      const open = [];
      const ask = await serve(t, express().use(limit(limiter)).get("/slow", (req, res) => open.push(res)).use(ok));
      const free = async () => (await limiter.peek("slots", "127.0.0.1")).remaining;
      const socket = net.connect(ask.port, "127.0.0.1");
      socket.write("GET /slow HTTP/1.1\r\nHost: a\r\n\r\n".repeat(2));
      await until("both are in", () => open.length === 2);
      assert.equal((await ask("GET /")).status, 429);
      socket.destroy();
      await until("both slots are free", async () => (await free()) === 2);
      const slow = ask("GET /slow");
      await until("it is in", () => open.length === 3);
      open[2].write("a");
      assert.equal(await free(), 1);
      open[2].end();
      await slow;
      assert.deepEqual(await statuses(3, () => ask("GET /")), [200, 200, 200]);
    });

    test("body keys read what was parsed, and an unparsed body escapes nothing", async (t) => {
      const limiter = limiterOf(t, [tier("account", 1, { key: "body:email|email", on_missing_key: "skip" })]);
      const [json, form] = [express.json(), express.urlencoded({ extended: true })];
      const app = express().post("/early", limit(limiter), json, ok).post("/between", json, limit(limiter), form, ok);
      const ask = await serve(t, app.post("/", json, form, express.raw(), limit(limiter), ok).use(showError));
      const asForm = { body: "email=a%40example.com", headers: { "content-type": "application/x-www-form-urlencoded" } };
      const zipped = { body: gzipSync('{"email":"a@example.com"}'), headers: { "content-type": "application/json", "content-encoding": "gzip" } };
      assert.equal((await ask("POST /", { body: { email: "A@example.com", pad: "x".repeat(80_000) } })).status, 200);
      assert.equal((await ask("POST /", asForm)).status, 429);
      assert.equal((await ask("POST /", zipped)).status, 429);
      assert.equal((await ask("POST /", { body: { email: "b@example.com" } })).status, 200);
      assert.notEqual((await ask("POST /", { body: { email: ["a@example.com"] } })).status, 200);
      const early = await ask("POST /early", { body: { email: "c@example.com" } });
      assert.equal(early.status, 500);
      assert.match(early.text, /Mount the limiter after every parser/);
      assert.equal((await ask("POST /between", asForm)).status, 415);
    });

    test("a method that is overridden in a header or a parsed form pays in its tier", async (t) => {
      const limiter = limiterOf(t, [tier("delete", 0, { routes: ["DELETE /a"] })]);
      const ask = await serve(t, express().use(express.urlencoded({ extended: false }), limit(limiter), ok));
      const headers = { "content-type": "application/x-www-form-urlencoded" };
      assert.equal((await ask("POST /a", { headers, body: "a=1" })).status, 200);
      assert.equal((await ask("POST /a", { headers, body: "_method=DELETE" })).status, 429);
      assert.equal((await ask("POST /a", { headers: { "x-http-method-override": "DELETE" } })).status, 429);
    });

    test("a token is verified for a jwt: key", async (t) => {
      const secret = "5f0c1d7be2a94386b1f4e07d9c3a68215f0c1d7b";
      const limiter = limiterOf(t, { jwt: { secret }, tier: [tier("user", 1, { key: "jwt:sub" })] });
      const ask = await serve(t, express().use(limit(limiter), ok));
      const token = (sub) => new SignJWT({ sub }).setProtectedHeader({ alg: "HS256" }).setExpirationTime("1h").sign(Buffer.from(secret));
      const as = async (sub) => ask("GET /", { headers: { authorization: `Bearer ${await token(sub)}` } });
      assert.deepEqual(await statuses(3, (n) => as("aba"[n])), [200, 200, 429]);
    });

    test("the address follows the policy, then Express, and trusting everyone is an error", async (t) => {
      const twoClients = async (trust, clients) => {
        const app = express().set("trust proxy", trust).use(limit(limiterOf(t, { clients, tier: [tier("all", 1)] })), ok, showError);
        const ask = await serve(t, app);
        return statuses(2, (n) => ask("GET /", { headers: { "x-forwarded-for": `192.0.2.1, 203.0.113.${n}` } }));
      };
      assert.deepEqual(await twoClients(false), [200, 429]);
      assert.deepEqual(await twoClients(1), [200, 200]);
      assert.deepEqual(await twoClients("loopback"), [200, 200]);
      assert.deepEqual(await twoClients(true), [500, 500]);
      assert.deepEqual(await twoClients(() => true), [500, 500]);
      assert.deepEqual(await twoClients(true, { trusted_hops: 1 }), [200, 200]);
      assert.deepEqual(await twoClients(1, { trusted_proxies: ["10.0.0.0/8"] }), [200, 429]);
    });

    test("on a Unix socket, the peer is a proxy on loopback", async (t) => {
      const limiter = limiterOf(t, { clients: { trusted_hops: 1 }, tier: [tier("all", 1)] });
      const ask = await serve(t, express().use(limit(limiter), ok), join(folder(t), "socket"));
      const from = (n) => ask("GET /", { headers: { "x-forwarded-for": `203.0.113.${"121"[n]}` } });
      assert.deepEqual(await statuses(3, from), [200, 200, 429]);
    });

    test("a client that has hung up doesn't pass for loopback", async (t) => {
      const limiter = limiterOf(t, { exempt: { addresses: ["127.0.0.1"] }, tier: [tier("all", 0)] });
      const seen = [];
      const afterLeaving = (req, res, next) => req.socket.once("close", () => next());
      const app = express().use(afterLeaving, limit(limiter), () => seen.push("served"));
      const { port } = await serve(t, app.use((error, req, res, next) => next(void seen.push(error.message))));
      const socket = net.connect({ port, host: "127.0.0.1", localAddress: "127.0.0.2" });
      await once(socket.end("GET / HTTP/1.1\r\nHost: a\r\n\r\n").resume(), "close");
      await until("it is decided", () => seen.length > 0);
      assert.deepEqual(seen, ["the client left before its address was read"]);
    });

    test("skip, onRefusal, and the metrics", async (t) => {
      const limiter = limiterOf(t, [tier("all", 1)]);
      const onRefusal = (req, res, next, { tiers }) => res.send(`slow down: ${tiers}`);
      const ask = await serve(t, express().use(limit(limiter, { skip: async (req) => req.path === "/free", onRefusal }), ok));
      assert.deepEqual(await statuses(3, () => ask("GET /free")), [200, 200, 200]);
      assert.doesNotMatch(limiter.metrics(), /duration_seconds_count/);
      await ask("GET /");
      const { status, text, headers } = await ask("GET /");
      assert.deepEqual([status, text, headers["x-ratelimit-remaining"]], [429, "slow down: all", "0"]);
      await until("both are timed", () => limiter.metrics().match(/duration_seconds_count\{.*\} 1/g)?.length === 2);
    });

    test("a tier whose routes match nothing is reported", async (t) => {
      const seen = warnings(t, "PENSTOCK_UNMATCHED_TIER");
      const routes = { a: "POST /api/auth/login", b: "/api/users/me", c: "/api/*", d: "/graphql", e: "POST /auth/login", f: "PUT /api/auth/login" };
      const trap = { name: "trap", limit: 0, routes: ["/.env"], ban_for: "1m" };
      const limiter = limiterOf(t, [trap, ...Object.entries(routes).map(([name, route]) => tier(name + version, 1, { routes: [route] }))]);
      const api = express.Router().post("/auth/login", ok).get("/users/:id", ok);
      const ask = await serve(t, express().use(limit(limiter)).use("/api", api).use("/graphql", ok));
      await ask("GET /");
      assert.deepEqual(seen.map((message) => message.split("`")[1]), [`e${version}`, `f${version}`]);
    });
  });
}

for (const store of ["memory", "Redis"]) {
  test(`in ${store}, a slot is free once the client has all of a declared length, though \`end\` comes later`, async (t) => {
    const url = store === "Redis" ? (await redis(t)).url : "memory";
    const limiter = limiterOf(t, { store: { url, timeout: "20s" }, tier: [{ name: "slots", limit: 1, algorithm: "concurrency" }] });
    const whileOpen = [];
    const app = express5().use(limit(limiter), async (req, res) => {
      res.set("content-length", "4").write("é");
      whileOpen.push((await limiter.peek("slots", "127.0.0.1")).allowed);
      res.write(Buffer.from("ab"));
    });
    const [ask, agent] = [await serve(t, app), new http.Agent({ keepAlive: true })];
    assert.equal((await ask("GET /", { agent })).text, "éab");
    assert.deepEqual([...whileOpen, (await limiter.peek("slots", "127.0.0.1")).allowed], [false, true]);
  });
}

test("a request pays once, however many others pass between its two mounts", async (t) => {
  const middleware = limit(limiterOf(t, [tier("all", 1000)]));
  const waiting = [];
  const app = express5().use(middleware).get("/slow", (req, res, next) => waiting.push(next));
  const ask = await serve(t, app.use(middleware, (req, res) => res.json(req.rateLimit.used)));
  const slow = ask("GET /slow");
  await until("it is in", () => waiting.length === 1);
  const agent = new http.Agent({ keepAlive: true });
  await statuses(150, () => ask("GET /", { agent }));
  waiting[0]();
  assert.equal((await slow).text, "1");
  assert.equal((await ask("GET /")).text, "152");
});

test("each copy of a request that a batch makes pays for itself", async (t) => {
  const middleware = limit(limiterOf(t, [tier("all", 3)]), { onRefusal: (req, res, next) => next() });
  const batch = (req, res) => {
    const calls = [Object.create(req), Object.setPrototypeOf({ ...req }, express5.request), Object.create(req), req];
    const responses = calls.map((call) => new http.ServerResponse(call));
    calls.forEach((call, index) => middleware(call, responses[index], assert.ifError));
    res.json(responses.map(({ statusCode }) => statusCode));
  };
  const ask = await serve(t, express5().use(middleware, batch));
  assert.deepEqual(JSON.parse((await ask("GET /")).text), [200, 200, 429, 200]);
});

test("nothing is kept of an abandoned upload whose client has left", async (t) => {
  const policy = { store: { state_file: join(folder(t), "state") }, tier: [tier("all", 5, { window: "1d" })] };
  const limiter = limiterOf(t, policy);
  let abandoned;
  const abandon = async (req, res) => {
    for await (const chunk of req) if (chunk.length > 0) break;
    abandoned = res;
  };
  const { port } = await serve(t, express5().use(limit(limiter), abandon));
  const socket = net.connect(port, "127.0.0.1");
  socket.write("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nx");
  await until("it is abandoned", () => abandoned);
  socket.destroy();
  await until("the client has left", () => abandoned.closed);
  await limiter.close();
  // A decision that was kept would still lock the state file.
  assert.equal((await limiterOf(t, policy).peek("all", "127.0.0.1")).remaining, 4);
});

test("a stand-in for a response needs no events", async (t) => {
  const limiter = limiterOf(t, [tier("all", 5)]);
  const req = { url: "/", socket: new net.Socket() };
  limit(limiter)(req, { socket: null, setHeader() {} }, assert.ifError);
  await limiter.close();
  assert.equal(req.rateLimit.remaining, 4);
});

test("a limiter that has served requests lets go of its state file as it closes", async (t) => {
  const policy = { store: { state_file: join(folder(t), "state") }, tier: [tier("all", 5, { window: "1d" })] };
  const limiter = limiterOf(t, policy);
  const ask = await serve(t, express5().use(limit(limiter), ok));
  assert.deepEqual(await statuses(2, () => ask("GET /")), [200, 200]);
  await limiter.close();
  assert.equal((await limiterOf(t, policy).peek("all", "127.0.0.1")).remaining, 3);
});

test("attrs of any length and script reach the engine whole", async (t) => {
  const limiter = limiterOf(t, [tier("user", 1, { key: "attr:user" })]);
  const users = ["a\nb", "añn", "日本😀", "é".repeat(200)];
  const attrs = (req) => ({ padding: "x".repeat(20_000), user: users[req.query.n] });
  const ask = await serve(t, express5().use(limit(limiter, { attrs }), ok));
  assert.deepEqual(await statuses(4, (n) => ask(`GET /?n=${n}`)), [200, 200, 200, 200]);
  for (const user of users) assert.equal((await limiter.peek("user", user)).remaining, 0, user);
});

test("a token waits for the JWKS to bring its key", async (t) => {
  const keys = [];
  const jwks = await serve(t, (req, res) => res.end(JSON.stringify({ keys })));
  const rotate = async (kid) => {
    const { publicKey, privateKey } = await generateKeyPair("ES256");
    keys.push({ ...(await exportJWK(publicKey)), kid, alg: "ES256" });
    const claims = new SignJWT({ sub: kid, iss: "us", aud: "api" }).setExpirationTime("1h");
    return { authorization: `Bearer ${await claims.setProtectedHeader({ alg: "ES256", kid }).sign(privateKey)}` };
  };
  const first = await rotate("first");
  const jwt = { jwks_url: `http://127.0.0.1:${jwks.port}/keys`, issuer: "us", audience: "api" };
  const limiter = limiterOf(t, { jwt, tier: [tier("user", 1, { key: "jwt:sub", on_missing_key: "refuse" })] });
  const ask = await serve(t, express5().use(limit(limiter), ok));
  assert.deepEqual(await statuses(2, () => ask("GET /", { headers: first })), [200, 429]);
  const second = await rotate("second");
  assert.deepEqual(await statuses(2, () => ask("GET /", { headers: second })), [200, 429]);
});

test("a mistake in limit()'s options is thrown at once", (t) => {
  const limiter = limiterOf(t, [tier("all", 1)]);
  assert.throws(() => limit({}), /the limiter must be what createLimiter returned/);
  assert.throws(() => limit(limiter, { teir: "all" }), /limit has no option `teir`/);
  assert.throws(() => limit(limiter, { tier: "other" }), /no tier named `other`/);
  assert.throws(() => limit(limiter, { attrs: { user: 1 } }), /`attrs` must be a function/);
  assert.throws(() => limit(limiter, { tier: tier("a", 1, { cuont: "failures" }) }), /cuont/);
  assert.throws(() => limit(limiter, { tier: { name: "a", limit: 1 } }), /window/);
});
