// One call of a controller, a resolver or a gateway, as the engine is told of it.

import type { EventEmitter } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";

import type { ExecutionContext } from "@nestjs/common";
import type { Request } from "express";
import type { FastifyRequest } from "fastify";

import { isRecord } from "../arguments.cjs";
import { whenClosed } from "../closing.cjs";
import { latest } from "../decisions.cjs";
import type { Engine } from "../engine.cjs";
import { ClientLeft, PenstockError } from "../errors.cjs";
import { decide, type Described, type Exchange, type Particulars } from "../exchange.cjs";
import { routedUrl } from "../fastify/request.cjs";
import { admit, parsedBody, showDecision } from "../node-http/admit.cjs";
import type { Application } from "./application.cjs";
import { handshakeFrom, handshakeOf } from "./handshakes.cjs";
import { isFieldResolver } from "./marks.cjs";
import { prefixesLeftOff, urlWithout } from "./prefix.cjs";
import { fieldRefusal, messageRefusal, RateLimitException } from "./refusals.cjs";

type Known = Pick<Particulars, "attrs" | "isEarly">;

/** Without a status, the call stays charged. */
export type End = (status?: number) => Promise<unknown>;

export interface Call {
  /** What `attrs` and `skip` are given. */
  request: unknown;
  /** Whether a tier must wait until the guards have passed, whatever its key. */
  hasLateTier?: boolean;
  /** Throws a refusal. A second decision builds on the first. */
  decide(known: Known): Promise<void>;
  /** For a call whose end is not a response's. */
  end?: End;
}

export interface Surroundings {
  engine: Engine;
  application: Application;
  context: ExecutionContext;
  /** Those of `@RateLimit`. */
  tiers: string[];
}

/** By the policy's summary, and then by route. */
const leftOff = new WeakMap<object, Map<string, string[]>>();

export function controllerCall({ engine, application, context, tiers }: Surroundings): Call {
  const [request, response] = context.getArgs<[Request & FastifyRequest, ServerResponse & { raw: ServerResponse }]>();
  const { isFastify, prefixes } = application;
  const [req, res] = isFastify ? [request.raw, response.raw] : [request, response];
  const route = isFastify ? request.routeOptions.url : (request.route?.path as string | undefined);
  const whole = isFastify ? routedUrl(request) : request.originalUrl;

  /** The target in each spelling that the policy uses for this route. */
  const urls = (): string[] => {
    const mount = isFastify ? "" : request.baseUrl;
    if (route === undefined || (prefixes.length === 1 && mount === "")) return [whole];
    const known = leftOff.get(engine.summary) ?? new Map<string, string[]>();
    const found = known.get(prefixes + route) ?? prefixesLeftOff(engine, route, prefixes);
    leftOff.set(engine.summary, known.set(prefixes + route, found));
    const routed = isFastify ? whole : request.path + queryOf(whole);
    const named = found.map((prefix) => (prefix === "" && mount === "" ? whole : urlWithout(routed, prefix)));
    // The whole application is mounted in another.
    const namesMount = mount !== "" && prefixesLeftOff(engine, mount + route, [""]).length > 0;
    return named.length === 0 || namesMount ? [...named, whole] : named;
  };

  return {
    request,
    async decide(known) {
      const client = application.clientOf(engine, request);
      const body = (): unknown => parsedBody(req, request);
      for (const url of urls()) {
        const also = tiers.length > 0 ? tiers : undefined;
        const { rateLimit, refusal } = await admit(engine, req, res, { ...known, url, client, route, also, body });
        if (rateLimit !== undefined) Reflect.set(request as object, "rateLimit", rateLimit);
        if (refusal !== undefined) throw new RateLimitException(refusal);
      }
    },
  };
}

/** Requests whose first resolver has built on a middleware's decision. The others pay for themselves. */
const resolving = new WeakSet<IncomingMessage>();

export function resolverCall({ engine, application, context, tiers }: Surroundings): Call {
  const [, args, shared] = context.getArgs<[unknown, unknown, { req?: Record<string, never>; extra?: never }]>();
  const request = shared?.req;
  // Over graphql-ws there is only the request that opened the socket.
  const opening = ((request?.extra ?? shared?.extra) as { request?: IncomingMessage } | undefined)?.request;
  const req = opening ?? ((request?.raw ?? request) as IncomingMessage | undefined);
  if (req?.socket === undefined) throw new PenstockError("the GraphQL context has no `req`, so the client is unknown");
  const res = opening ? undefined : application.responseTo(req);
  const { url, headers, peer } = handshakeFrom(req);
  const carrier = res ?? req.socket;
  const isField = isFieldResolver(context.getHandler());
  const isFirst = !isField && !resolving.has(req) && Boolean(resolving.add(req));
  const described: Described = {
    method: req.method ?? "POST",
    url: !opening && application.isFastify ? routedUrl(request as unknown as FastifyRequest) : ((req as Partial<Request>).originalUrl ?? url),
    headers,
    peer,
    client: opening ? application.clientOfHandshake(engine, headers, peer) : application.clientOf(engine, request as object),
    route: nameOf(context),
    tier: isField ? tiers[0] : undefined,
    also: isField ? tiers.slice(1) : tiers,
    body: () => args,
    after: isFirst ? latest.get(req) : undefined,
    whenLeft: (leave) => (req.socket.destroyed ? (leave(), () => {}) : whenClosed(carrier, leave)),
  };
  const call = ownCall(engine, context, () => described, (exchange) => {
    if (res !== undefined) showDecision(req, res, exchange);
    if (exchange.refusal !== undefined) throw fieldRefusal(exchange.refusal);
  });
  return { ...call, request, end: endingWith(carrier, call.end) };
}

/** No interceptor runs for a call that another guard turns away, so its response or socket ends it. */
function endingWith(carrier: EventEmitter, end: End): End {
  const forget = whenClosed(carrier, () => void end());
  return (status) => (forget(), end(status));
}

const WS_CLOSED = 3;

export function messageCall({ engine, application, context, tiers }: Surroundings): Call {
  const [client, data] = context.getArgs<[object, unknown]>();
  const { url, headers, peer } = handshakeOf(client);
  const described: Described = {
    method: "GET",
    // Not the handshake's path, which a policy may exempt for the sake of long polling.
    url: `/${encodeURIComponent(nameOf(context))}${queryOf(url)}`,
    headers,
    peer,
    client: application.clientOfHandshake(engine, headers, peer),
    route: nameOf(context),
    body: () => (isRecord(data) ? data : {}),
    whenLeft: (leave) => whenDisconnected(client as EventEmitter, leave),
  };
  // Nothing tells of a message that a later guard turns away, so its slots are taken after the guards.
  const rates = tiers.filter((name) => !engine.summary.tiers.some((it) => it.name === name && it.hasSlots));
  const describe = ({ isEarly }: Known): Described | undefined => {
    const [tier, ...also] = isEarly ? rates : tiers;
    return tier === undefined ? undefined : { ...described, tier, also };
  };
  const call = ownCall(engine, context, describe, ({ refusal, holdsSlot }) => {
    if (refusal !== undefined) throw messageRefusal(refusal, Reflect.getMetadata("message", context.getHandler()));
    // Nest drops the call of a client that has gone, and nothing would end it.
    if (holdsSlot && isDisconnected(client)) throw new ClientLeft();
  });
  return { ...call, request: client, hasLateTier: rates.length < tiers.length };
}

/** In socket.io's words, and then in those of ws. */
function isDisconnected(client: { disconnected?: boolean; readyState?: number }): boolean {
  return client.disconnected === true || client.readyState === WS_CLOSED;
}

function whenDisconnected(client: EventEmitter, leave: () => void): () => void {
  if (isDisconnected(client as object)) return (leave(), () => {});
  return whenClosed(client, leave, "handshake" in client ? "disconnect" : "close");
}

/** A call that is settled by how its handler ends. `onDecided` throws a refusal. */
function ownCall(
  engine: Engine,
  context: ExecutionContext,
  describe: (known: Known) => Described | undefined,
  onDecided: (exchange: Exchange) => void,
): Pick<Call, "decide"> & { end: End } {
  const exchanges: Exchange[] = [];
  const end: End = (status) => Promise.all(exchanges.map((exchange) => (exchange.account?.end(false), exchange.close(status))));
  return {
    end,
    async decide(known) {
      const described = describe(known);
      if (described === undefined) return;
      const exchange = await decide(engine, { ...described, ...known, after: exchanges.at(-1) ?? described.after });
      exchanges.push(exchange);
      const subject = subjectOf(context);
      if (subject !== undefined) latest.replace(subject, exchange);
      exchange.closeWhenCollected();
      onDecided(exchange);
    },
  };
}

/** What `reportUsage` knows a call by: a resolver's `info`, a message's data, or the request. */
export function subjectOf(context: ExecutionContext): object | undefined {
  const subject: unknown = context.getArgByIndex({ graphql: 3, ws: 1 }[context.getType<string>()] ?? 0);
  return typeof subject === "object" && subject !== null ? subject : undefined;
}

function nameOf(context: ExecutionContext): string {
  return `${context.getClass().name}.${context.getHandler().name}`;
}

function queryOf(url: string): string {
  return /^[^?#]*(\?.*)/.exec(url)?.[1] ?? "";
}
