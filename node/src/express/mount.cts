// Which tiers one Express middleware decides, and which it leaves to a later one.

import type { Request, Response } from "express";

import type { Summary } from "../addon.cjs";
import type { Attrs } from "../arguments.cjs";
import { skipped } from "../decisions.cjs";
import { type Engine, type MaybePromise, then } from "../engine.cjs";
import type { Exchange } from "../exchange.cjs";
import { field } from "../fields.cjs";
import { admit, parsedBody } from "../node-http/admit.cjs";
import { decideIfServedEarly } from "../node-http/early-answer.cjs";
import { noteRoutes, reportNoAttrs, reportNoTiers, reportUnmatchedTiers } from "../unmatched.cjs";
import { expressClient } from "./client.cjs";
import { lookAhead, type RoutedApp, routesNear } from "./routes.cjs";

export class Mount {
  #reviewed: Summary | undefined;
  #readsAttrs = false;
  #readsRoute = false;

  constructor(
    private readonly engine: Engine,
    private readonly tier: string | undefined,
    private readonly attrs: ((req: Request, res: Response) => MaybePromise<Attrs | undefined>) | undefined,
  ) {}

  decide(middleware: object, req: Request, res: Response, isSkipped: boolean): MaybePromise<Exchange | undefined> {
    const { engine, tier } = this;
    if (this.#reviewed !== engine.summary) this.#review(req.app as unknown as RoutedApp | undefined);
    // What an earlier mount has left is charged here, even if this one names a tier of its own.
    const takesOver = this.attrs !== undefined && engine.attrSources.awaited.delete(req) && tier !== undefined;
    if (isSkipped && !takesOver) return void skipped.add(req);
    if (this.attrs === undefined) return this.#admit(middleware, req, res, undefined, tier);
    return then(this.attrs(req, res), (attrs) => {
      if (!takesOver) return this.#admit(middleware, req, res, attrs, tier);
      return then(this.#admit(middleware, req, res, attrs, undefined), (exchange) =>
        isSkipped || exchange.refusal ? exchange : this.#admit(middleware, req, res, attrs, tier),
      );
    });
  }

  #admit(middleware: object, req: Request, res: Response, attrs: Attrs | undefined, tier: string | undefined): MaybePromise<Exchange> {
    const { engine } = this;
    const mayLeaveTiers = this.#readsAttrs && tier === undefined && !engine.attrSources.isEmpty;
    const looksAhead = (mayLeaveTiers || this.#readsRoute) && req.app !== undefined;
    const ahead = looksAhead ? lookAhead(req.app as unknown as RoutedApp, middleware, req.method, req.baseUrl + req.path) : undefined;
    const { attrSources } = engine;
    const hasLaterMount = ahead?.handlers.some((it) => attrSources.hasMiddleware(it));
    // GraphQL is served by a middleware, which has no route.
    const isEarly = mayLeaveTiers && (hasLaterMount || attrSources.hasRoute(req.method, ahead?.route ?? req.path));
    const particulars = {
      url: field(req, "originalUrl") ?? req.url,
      client: expressClient(engine, req),
      attrs,
      // Not with `baseUrl`, which is the client's own text.
      route: this.#readsRoute ? (ahead?.route ?? req.route?.path?.toString()) : undefined,
      tier,
      body: () => parsedBody(req, req),
      isEarly,
    };
    const admitting = admit(engine, req, res, particulars);
    if (!isEarly) return admitting;
    return then(admitting, (exchange) => {
      if (exchange.refusal !== undefined) return exchange;
      const owed = attrSources.awaited.add(req);
      decideIfServedEarly(req, res, [owed, req], () => admit(engine, req, res, { ...particulars, isEarly: false }));
      return exchange;
    });
  }

  /** At the first request under a policy, since the routes are added after the middleware. */
  #review(app: RoutedApp | undefined): void {
    const { engine } = this;
    const { tiers } = (this.#reviewed = engine.summary);
    this.#readsAttrs = tiers.some(({ readsAttrs, isManual }) => readsAttrs && !isManual);
    this.#readsRoute = tiers.some(({ readsRoute }) => readsRoute);
    if (this.tier !== undefined) return;
    reportNoTiers(engine);
    reportNoAttrs(engine);
    if (app === undefined) return;
    noteRoutes(engine, app, (path) => routesNear(app, path));
    reportUnmatchedTiers(engine, true);
  }
}
