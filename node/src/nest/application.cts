// What the limiter needs to know of a Nest application: its handlers, its routes and its adapter.

import type { IncomingMessage, Server, ServerResponse } from "node:http";

import { RequestMethod, type Type, VersioningType } from "@nestjs/common";
import type { ApplicationConfig, HttpAdapterHost, ModuleRef, ModulesContainer } from "@nestjs/core";
import { MetadataScanner } from "@nestjs/core";
import { RoutePathFactory } from "@nestjs/core/router/route-path-factory.js";
import type { Express, Request } from "express";
import type { FastifyInstance, FastifyRequest } from "fastify";

import type { Engine } from "../engine.cjs";
import { expressClient } from "../express/client.cjs";
import { fastifyClient, requestLike } from "../fastify/request.cjs";
import { patternOf } from "../route-patterns.cjs";

export interface Handler {
  type: Type;
  method: { name: string };
  /** The class of its module. */
  owner: Type;
}

export class Application {
  readonly #responses = new WeakMap<IncomingMessage, ServerResponse>();
  #prefixes: string[] | undefined;

  constructor(
    private readonly modules: ModulesContainer,
    private readonly config: ApplicationConfig,
    private readonly adapterHost: HttpAdapterHost,
    private readonly moduleRef: ModuleRef,
  ) {}

  get isFastify(): boolean {
    return this.adapterHost.httpAdapter?.getType() === "fastify";
  }

  get globalPrefix(): string {
    return this.config.getGlobalPrefix();
  }

  /** What Nest may put before a controller's own path, shortest first. The first is empty. */
  get prefixes(): string[] {
    if (this.#prefixes !== undefined) return this.#prefixes;
    const versioning = this.config.getVersioning();
    const versions: string[] = [];
    if (versioning?.type === VersioningType.URI) {
      const lead = new RoutePathFactory(this.config).getVersionPrefix(versioning);
      const marked = this.handlers().flatMap(({ type, method }) => [type, method].map((it) => Reflect.getMetadata("__version__", it)));
      versions.push(...[versioning.defaultVersion, ...marked].flat().flatMap((it) => (typeof it === "string" ? lead + it : [])));
    }
    const both = versions.map((version) => `${this.globalPrefix}/${version}`);
    return (this.#prefixes = [...new Set(["", this.globalPrefix, ...versions, ...both])]);
  }

  /** Every method of every controller and provider. */
  handlers(): Handler[] {
    const scanner = new MetadataScanner();
    return [...this.modules.values()].flatMap(({ controllers, providers, metatype: owner }) =>
      [...controllers.values(), ...providers.values()].flatMap(({ metatype }) => {
        const type = metatype as Type;
        if (typeof type?.prototype !== "object") return [];
        return scanner.getAllMethodNames(type.prototype).map((name) => ({ type, method: type.prototype[name], owner }));
      }),
    );
  }

  /** As policy patterns. They come from the controllers, since middleware looks like a route to the adapter. */
  routes(): string[] {
    const factory = new RoutePathFactory(this.config);
    const versioningOptions = this.config.getVersioning();
    const routes = this.handlers().flatMap(({ type, method, owner }) => {
      const verb = Reflect.getMetadata("method", method) as RequestMethod | undefined;
      if (verb === undefined) return [];
      const shared = {
        versioningOptions,
        globalPrefix: `/${this.globalPrefix}`,
        modulePath: Reflect.getMetadata(`__module_path__${this.modules.applicationId}`, owner),
        controllerVersion: Reflect.getMetadata("__version__", type) ?? versioningOptions?.defaultVersion,
        methodVersion: Reflect.getMetadata("__version__", method),
      };
      const pathsOf = (target: object): string[] => [Reflect.getMetadata("path", target) ?? "/"].flat();
      return pathsOf(type)
        .flatMap((ctrlPath) => pathsOf(method).flatMap((methodPath) => factory.create({ ...shared, ctrlPath, methodPath }, verb)))
        .map((path) => patternOf(RequestMethod[verb], path));
    });
    const graphql = this.graphql();
    if (graphql === undefined) return routes;
    const path = `${graphql.useGlobalPrefix ? this.globalPrefix : ""}/${graphql.path ?? "graphql"}`;
    return [...routes, patternOf(undefined, path)];
  }

  graphql(): { path?: string; useGlobalPrefix?: boolean; fieldResolverEnhancers?: string[] } | undefined {
    const isImported = [...this.modules.values()].some(({ providers }) => providers.has("GqlModuleOptions"));
    return isImported ? this.moduleRef.get("GqlModuleOptions", { strict: false }) : undefined;
  }

  /** Nest runs the root module's global guards and interceptors first, and what they answer would go uncounted. */
  runFirst(guard: Type, interceptor: Type): void {
    const moveUp = (all: object[], type: Type): void => void all.sort((a, b) => Number(b instanceof type) - Number(a instanceof type));
    moveUp(this.config.getGlobalGuards(), guard);
    moveUp(this.config.getGlobalInterceptors(), interceptor);
  }

  onListening(listener: () => void): void {
    (this.adapterHost.httpAdapter?.getHttpServer() as Server | undefined)?.once("listening", listener);
  }

  /** A resolver is given the request, and in Fastify nothing leads from that to the response. */
  watchResponses(): void {
    if (!this.isFastify || this.graphql() === undefined) return;
    this.adapterHost.httpAdapter.getInstance<FastifyInstance>().addHook("onRequest", (request, reply, done) => {
      this.#responses.set(request.raw, reply.raw);
      done();
    });
  }

  responseTo(req: IncomingMessage): ServerResponse | undefined {
    return (req as Partial<Request>).res ?? this.#responses.get(req);
  }

  /** The client that the adapter names, where it trusts proxies and the policy names none. */
  clientOf(engine: Engine, request: object): string | undefined {
    return this.isFastify ? fastifyClient(engine, request as FastifyRequest) : expressClient(engine, request as Request);
  }

  /** The same for a WebSocket's handshake, which the adapter never sees. */
  clientOfHandshake(engine: Engine, headers: object, remoteAddress: string): string | undefined {
    const server = this.adapterHost.httpAdapter.getInstance<Record<symbol, { prototype: object }>>();
    if (this.isFastify) {
      const kind = Object.getOwnPropertySymbols(server).find(({ description }) => description === "fastify.Request");
      return kind && this.clientOf(engine, requestLike(server[kind].prototype, headers, remoteAddress));
    }
    const socket = { value: { remoteAddress } };
    const { request } = server as unknown as Express;
    return this.clientOf(engine, Object.create(request, { headers: { value: headers }, socket, connection: socket }));
  }
}
