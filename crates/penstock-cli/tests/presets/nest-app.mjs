// What the policy in docs/migrating.md replaces. Its argument is a port.
// Node has no syntax for decorators, so they are applied by hand.
import "reflect-metadata";
import { Controller, Get, HttpCode, Module, Post } from "@nestjs/common";
import { APP_GUARD, NestFactory } from "@nestjs/core";
import { SkipThrottle, Throttle, ThrottlerGuard, ThrottlerModule } from "@nestjs/throttler";

const handlers = {
  list: [Get("clips")],
  show: [Get("clips/:id")],
  login: [Post("auth/login"), HttpCode(200), Throttle({ default: { limit: 3, ttl: 900_000 } })],
  health: [Get("health"), SkipThrottle()],
};

class Api {}
for (const [name, decorators] of Object.entries(handlers)) {
  // The throttler tells handlers apart by their function's name.
  const handler = Object.defineProperty(() => "ok", "name", { value: name });
  Api.prototype[name] = handler;
  Reflect.decorate(decorators, Api.prototype, name, { value: handler });
}
Controller()(Api);

class App {}
Module({
  imports: [ThrottlerModule.forRoot([{ limit: 10, ttl: 60_000 }])],
  controllers: [Api],
  providers: [{ provide: APP_GUARD, useClass: ThrottlerGuard }],
})(App);

const app = await NestFactory.create(App, { logger: ["error"] });
await app.listen(Number(process.argv[2]), "127.0.0.1");
