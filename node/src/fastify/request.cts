// What the Fastify plugin and Nest's Fastify adapter need to know of a request.

import type { FastifyRequest } from "fastify";

import type { Engine } from "../engine.cjs";
import { trustsEveryoneError } from "../proxies.cjs";

/** The target as Fastify's router reads it, which no other parser does for some spellings. */
export function routedUrl(request: FastifyRequest): string {
  // The router takes all up to a third slash for the host, and never looks at the first character.
  const url = request.url.startsWith("/") ? request.url : `/${request.url.replace(/^https?:\/\/.*?\//i, "/").slice(1)}`;
  const { params } = request as { params?: Record<string, unknown> };
  for (const name in params) {
    if (params[name] === "" && name !== "*") return filledIn(request.routeOptions.url ?? "", params, url);
  }
  return url;
}

/** The router lets a parameter be empty, and a policy's patterns don't. */
function filledIn(route: string, params: Record<string, unknown>, url: string): string {
  const path = route.replace(/::|:(\w+)(?:\(.*?\)+)?\??|\*/g, (part, name?: string) => {
    if (part === "::") return ":";
    return encodeURIComponent(String(params[name ?? "*"] ?? "").toWellFormed()) || "-";
  });
  return path + (/\?.*/.exec(url)?.[0] ?? "");
}

const trustsEveryone = new WeakMap<object, boolean>();
/** As in proxies.cts: no real list of proxies holds both ends of the address space, so many hops away. */
const FAR_CLIENT = "192.0.2.1";
const LONG_CHAIN = FAR_CLIENT + ", 1.0.0.1, 223.255.255.1".repeat(50);

/** Fastify keeps its `trustProxy` to itself, so a request of the same kind is asked for its address. */
export function fastifyClient(engine: Engine, request: FastifyRequest): string | undefined {
  if (engine.summary.namesProxies || !("ips" in request)) return undefined;
  const kind = Object.getPrototypeOf(request) as object;
  if (!trustsEveryone.has(kind)) {
    trustsEveryone.set(kind, requestLike(kind, { "x-forwarded-for": LONG_CHAIN }, "1.0.0.1").ip === FAR_CLIENT);
  }
  if (trustsEveryone.get(kind)) throw trustsEveryoneError("Fastify's `trustProxy`");
  return request.ip;
}

/** Enough of a request, with the prototype `kind`, to have an address. */
export function requestLike(kind: object, headers: object, remoteAddress: string): FastifyRequest {
  const socket = { remoteAddress };
  return Object.create(kind, { raw: { value: { headers, socket, connection: socket } } }) as FastifyRequest;
}
