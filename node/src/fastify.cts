import type { FastifyInstance, FastifyReply, FastifyRequest, preHandlerHookHandler } from "fastify";

import type { Refusal } from "./addon.cjs";
import { type Attrs, checkFunctions, checkOptions, isSkip } from "./arguments.cjs";
import { skipped } from "./decisions.cjs";
import { earlyAttrs } from "./early-attrs.cjs";
import { type Engine, engineOf, type MaybePromise, then } from "./engine.cjs";
import { warnOnce } from "./errors.cjs";
import type { Exchange, RateLimitInfo } from "./exchange.cjs";
import { fastifyClient, routedUrl } from "./fastify/request.cjs";
import { fastifyRoutes } from "./fastify/routes.cjs";
import type { Limiter } from "./limiter.cjs";
import { admit, parsedBody } from "./node-http/admit.cjs";
import { decideIfServedEarly } from "./node-http/early-answer.cjs";
import { passOn } from "./pass-on.cjs";
import type { Tier } from "./policy.cjs";
import { noteRoutes, reportNoTiers, reportUnmatchedTiers } from "./unmatched.cjs";

declare module "fastify" {
  interface FastifyContextConfig {
    /** A tier to apply beside the policy's, which displaces a `fallback` tier. `false` leaves the route alone. */
    penstock?: RouteLimit | false;
  }
  interface FastifyRequest {
    /** Where the client stands in the tier that the headers show, if any tier applied. */
    rateLimit?: RateLimitInfo;
  }
}

export interface RouteLimit {
  tier: string | Tier;
}

export interface PluginOptions {
  limiter: Limiter;
  /** The values of `attr:` key parts. It is asked once the body is parsed, and again after every `preHandler`. */
  attrs?: (request: FastifyRequest, reply: FastifyReply) => MaybePromise<Attrs | undefined>;
  /** Lets a request pass uncounted and unscreened. It is asked once, as the request arrives. */
  skip?: (request: FastifyRequest, reply: FastifyReply) => MaybePromise<boolean | undefined>;
  /** Answers a request that is turned away. The limit headers and the status are set already. */
  onRefusal?: (request: FastifyRequest, reply: FastifyReply, refusal: Refusal) => unknown;
}

/** Each tier is charged at the first of these at which its key is known. A request that a hook serves has `served` for its last. */
type Stage = "arrived" | "parsed" | "last" | "served";

/** `register` hands a plugin its own options too. */
const OPTIONS = ["limiter", "attrs", "skip", "onRefusal", "prefix", "logLevel", "logSerializers"];

/** Limits every route of the instance that it is registered on. Registered twice, it charges no counter twice. */
async function penstock(fastify: FastifyInstance, options: PluginOptions): Promise<void> {
  checkOptions("the Fastify plugin", options, OPTIONS);
  checkFunctions(options, ["attrs", "skip", "onRefusal"]);
  const engine = engineOf(options.limiter);
  const { attrs, skip, onRefusal = sendRefusal } = options;
  const hasLastHook = Symbol("the route's last preHandler is the limiter's");
  const unfinished = new WeakSet<FastifyRequest>();
  // An earlier route's own tier is found only when it is asked for.
  const seesEveryRoute = fastifyRoutes(fastify).length === 0;
  let reviewed: unknown;

  const admitAt = (stage: Stage, request: FastifyRequest, reply: FastifyReply): MaybePromise<Exchange> => {
    const { url: route, config } = request.routeOptions;
    const also = tiersOf(engine, config?.penstock);
    const mayBeEarly = engine.summary.readsBodyOrAttrs && stage !== "served";
    const isEarly = mayBeEarly && (stage !== "last" || engine.attrSources.hasRoute(request.method, route));
    if (isEarly && stage !== "last") unfinished.add(request);
    const hasParts = stage !== "arrived";
    const body = hasParts ? (): unknown => parsedBody(request.raw, request) : undefined;
    const ask = (): MaybePromise<Attrs | undefined> => attrs?.(request, reply);
    const known = { url: routedUrl(request), client: fastifyClient(engine, request), route, also, body, isEarly };
    const given = hasParts ? (isEarly || stage === "served" ? earlyAttrs(ask) : ask()) : undefined;
    return then(given, (attrs) => admit(engine, request.raw, reply.raw, { ...known, attrs }));
  };

  /** Gives whether the request may go on. */
  const decide = (stage: Stage, request: FastifyRequest, reply: FastifyReply): MaybePromise<boolean> =>
    then(admitAt(stage, request, reply), ({ rateLimit, refusal }) => {
      if (rateLimit !== undefined) Reflect.set(request, "rateLimit", rateLimit);
      if (refusal !== undefined) {
        unfinished.delete(request);
        return then(onRefusal(request, reply.code(refusal.status), refusal), () => false);
      }
      if (stage === "arrived" && unfinished.has(request)) {
        decideIfServedEarly(request.raw, reply.raw, [unfinished, request], () => admitAt("served", request, reply));
      }
      return true;
    });

  const review = (): void => {
    const routes = fastifyRoutes(fastify);
    noteRoutes(engine, fastify, () => routes);
    reportUnmatchedTiers(engine, true);
    if (seesEveryRoute && engine.attached.size === 0) reportNoTiers(engine);
    reviewed = engine.summary;
  };

  const onArrival = hook((request, reply) => {
    if (reviewed !== engine.summary) review();
    const given = request.routeOptions.config?.penstock === false || skip?.(request, reply);
    return then(given, (given) => (isSkip(given) ? (skipped.add(request.raw), true) : decide("arrived", request, reply)));
  });
  const onParsed = hook((request, reply) => !unfinished.has(request) || decide("parsed", request, reply));
  const last = hook((request, reply) => !unfinished.delete(request) || decide("last", request, reply));

  if (!fastify.hasRequestDecorator("rateLimit")) fastify.decorateRequest("rateLimit", undefined);
  fastify.addHook("onRoute", (route) => {
    tiersOf(engine, route.config?.penstock);
    route.config = Object.assign({ [hasLastHook]: true }, route.config);
    route.preHandler = [route.preHandler ?? [], last].flat() as preHandlerHookHandler[];
  });
  fastify.addHook("onReady", async () => review());
  fastify.addHook("onRequest", onArrival);
  fastify.addHook("preValidation", onParsed);
  fastify.addHook("preHandler", function (request, reply, done) {
    if (!unfinished.has(request) || hasLastHook in (request.routeOptions.config ?? {})) return done();
    if (attrs !== undefined && !request.is404) warnOnce("PENSTOCK_ROUTE_BEFORE_PLUGIN", ROUTE_BEFORE_PLUGIN);
    last.call(this, request, reply, done);
  });
}

const ROUTE_BEFORE_PLUGIN =
  "a route was added before the limiter's plugin had loaded, so `attrs` can't see what that route's `preHandler` " +
  "hooks set. Write `await app.register(penstock, …)` before the routes";

function hook(passes: (request: FastifyRequest, reply: FastifyReply) => MaybePromise<boolean>): preHandlerHookHandler {
  return (request, reply, done) => passOn(passes, request, reply, done);
}

function sendRefusal(_: FastifyRequest, reply: FastifyReply, refusal: Refusal): void {
  // As bytes, or Fastify would add a charset to the policy's content type.
  void reply.type(refusal.contentType).send(Buffer.from(refusal.body));
}

const attached = new WeakMap<Engine, Map<RouteLimit, string>>();

function tiersOf(engine: Engine, limit: RouteLimit | false | undefined): string[] | undefined {
  if (limit === undefined || limit === false) return undefined;
  const names = attached.get(engine) ?? new Map<RouteLimit, string>();
  if (!names.has(limit)) {
    checkOptions("a route's `config.penstock`", limit, ["tier"]);
    attached.set(engine, names.set(limit, engine.attach(limit.tier)));
  }
  return [names.get(limit) as string];
}

// What fastify-plugin would set: the hooks belong to the instance that registers the plugin.
Object.assign(penstock, {
  [Symbol.for("skip-override")]: true,
  [Symbol.for("fastify.display-name")]: "penstock-limiter",
});

export default penstock;
