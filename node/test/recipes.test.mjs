// Runs the manual's examples as they are written.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";

import { serve as serveFetch } from "@hono/node-server";
import { Controller, Get, Module, Post } from "@nestjs/common";
import { APP_GUARD } from "@nestjs/core";
import { ThrottlerGuard, ThrottlerModule } from "@nestjs/throttler";
import FakeTimers from "@sinonjs/fake-timers";
import express from "express";
import { rateLimit } from "express-rate-limit";
import Fastify from "fastify";
import { Hono } from "hono";
import { createLimiter } from "penstock-limiter";
import { Server } from "socket.io";
import { io as connect } from "socket.io-client";
import ts from "typescript";

import { decorated, nest } from "./nest/support.mjs";
import { client, folder, redis, ROOT, serve, statuses, until } from "./support.mjs";

const AsyncFunction = (async () => {}).constructor;

/** The first block in one of these languages under `page.md#anchor`. */
function block(section, languages) {
  const [page, anchor] = section.split("#");
  const sections = readFileSync(join(ROOT, page === "README.md" ? "" : "docs", page), "utf8").split(/^#+ /m);
  const anchorOf = (text) => text.split("\n")[0].toLowerCase().replaceAll(" ", "-").replace(/[^\w-]/g, "");
  return new RegExp(`\`\`\`(?:${languages})\n([^]*?)\`\`\``).exec(sections.find((text) => anchorOf(text) === anchor))[1];
}

/** Runs a section's code with these names in scope, and gives the value of `result` after it. */
function example(section, given, result = "") {
  const compilerOptions = { module: "commonjs", target: "es2022", experimentalDecorators: true };
  const code = ts.transpileModule(block(section, "js|ts"), { compilerOptions }).outputText;
  const scope = { require: createRequire(import.meta.url), exports: {}, ...given };
  return new AsyncFunction(...Object.keys(scope), `${code}; return ${result}`)(...Object.values(scope));
}

function savePolicy(t, section) {
  process.chdir(folder(t));
  t.after(() => process.chdir(ROOT));
  writeFileSync("penstock.toml", block(section, "toml"));
}

const served = async (count, ask) => (await statuses(count, ask)).filter((status) => status < 300).length;
const userOf = (request) => ({ id: request.headers["x-user"] });

async function assertTenClipsEach(ask) {
  const clip = (user) => () => ask("POST /clips", { headers: { "x-user": user } });
  assert.deepEqual([await served(12, clip("ann")), await served(1, clip("bob"))], [10, 1]);
}

test("the README's start", async (t) => {
  savePolicy(t, "README.md#start");
  const app = express();
  await example("README.md#in-a-node-app", { app });
  const ask = await serve(t, app.get("/", (_, response) => response.end()));
  assert.equal(await served(102, () => ask("GET /")), 100);
});

test("the example for Express", async (t) => {
  savePolicy(t, "frameworks.md#node-frameworks");
  const [app, signIn] = [express(), (request, _, next) => next(void (request.user = userOf(request)))];
  await example("frameworks.md#express", { app, express, signIn, create: (_, response) => response.end() });
  await assertTenClipsEach(await serve(t, app));
});

test("the example for Fastify", async (t) => {
  savePolicy(t, "frameworks.md#node-frameworks");
  const [app, ok] = [Fastify(), async () => "ok"];
  t.after(() => app.close());
  await example("frameworks.md#fastify", { app, signIn: async (request) => void (request.user = userOf(request)), create: ok, health: ok });
  await app.listen({ port: 0, host: "127.0.0.1" });
  const ask = client({ port: app.server.address().port });
  await assertTenClipsEach(ask);
  assert.equal((await ask("GET /health")).headers.ratelimit, undefined);
});

test("the example for NestJS", async (t) => {
  savePolicy(t, "frameworks.md#node-frameworks");
  const module = await example("frameworks.md#nestjs", { Controller, Get, Module, Post }, "AppModule");
  const signIn = { canActivate: (context) => Boolean((context.getArgByIndex(0).user = userOf(context.getArgByIndex(0)))) };
  const ask = await nest(t, "Express", { imports: [module] }, { prepare: (app) => app.useGlobalGuards(signIn) });
  await assertTenClipsEach(ask);
  assert.equal((await ask("GET /health")).headers.ratelimit, undefined);
});

test("the example for fetch handlers", async (t) => {
  savePolicy(t, "frameworks.md#node-frameworks");
  const { port } = await new Promise((resolve, reject) => {
    const onFreePort = (options) => {
      const server = serveFetch({ ...options, port: 0, hostname: "127.0.0.1" }, resolve);
      t.after(() => server.close());
    };
    example("frameworks.md#fetch-handlers", { app: new Hono().get("/", (context) => context.text("ok")), serve: onFreePort }).catch(reject);
  });
  assert.equal(await served(102, () => client({ port })("GET /")), 100);
});

test("the examples of a store for another limiter", async (t) => {
  const process = { env: { REDIS_URL: (await redis(t)).url } };
  const app = express();
  const first = await example("migrating.md#express-rate-limit", { app, process, rateLimit }, "limiter");
  const ask = await serve(t, app.get("/", (_, response) => response.end()));
  assert.equal(await served(102, () => ask("GET /")), 100);

  const [second, throttler] = await example("migrating.md#nestjsthrottler", { process, ThrottlerModule }, "[limiter, throttler]");
  const controllers = [decorated([Controller()], { list: [Get()] })];
  const askNest = await nest(t, "Express", { imports: [throttler], controllers, providers: [{ provide: APP_GUARD, useClass: ThrottlerGuard }] });
  assert.equal(await served(12, () => askNest("GET /")), 10);
  await Promise.all([first.close(), second.close()]);
});

test("a login that clears its counter", async () => {
  const verify = async (_, password) => password === "right";
  const logIn = await example("node.md#a-login-that-clears-its-counter", { createLimiter, verify }, "logIn");
  const guesses = (count, email) => Promise.all(Array.from({ length: count }, () => logIn(email, "wrong", "203.0.113.7")));
  await guesses(4, "ann@example.com");
  assert.deepEqual(await logIn("ANN@example.com", "right", "203.0.113.7"), { user: true });
  assert.equal((await guesses(20, "ann@example.com")).filter((answer) => "user" in answer).length, 5);
  assert.ok((await logIn("Ann@example.com", "right", "203.0.113.7")).retryAfterMs > 15 * 60_000);
});

test("a job queue", async (t) => {
  const clock = FakeTimers.install({ toFake: ["Date", "setTimeout", "clearTimeout"] });
  t.after(() => clock.uninstall());
  const starts = [];
  const callProvider = () => new Promise((resolve) => setTimeout(resolve, 100, starts.push(clock.now)));
  const runJob = await example("node.md#a-job-queue", { createLimiter, callProvider }, "runJob");
  const jobs = Array.from({ length: 12 }, () => runJob({ account: "a" }));
  await clock.tickAsync(1100);
  await Promise.all(jobs);
  assert.deepEqual(starts, [0, 0, 0, 0, 100, 100, 100, 100, 200, 200, 1000, 1000]);
});

// Last, since it clears its own timers after it ends, which fake ones would spoil.
test("socket.io", async (t) => {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const [io, seen] = [new Server(server), []];
  io.use((socket, next) => next(void (socket.data.userId = 7)));
  await example("node.md#socketio", { createLimiter, io });
  io.on("connection", (socket) => socket.on("chat", () => seen.push("chat")));
  const socket = connect(`http://127.0.0.1:${server.address().port}`, { transports: ["websocket"] });
  t.after(() => socket.close() && io.close());
  socket.on("limited", () => seen.push("limited"));
  for (let sent = 0; sent < 23; sent++) socket.emit("chat");
  await until("all are answered", () => seen.length === 23);
  assert.equal(seen.filter((event) => event === "chat").length, 20);
});
