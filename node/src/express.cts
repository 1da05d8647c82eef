import type { NextFunction, Request, RequestHandler, Response } from "express";

import type { Refusal } from "./addon.cjs";
import { type Attrs, checkFunctions, checkOptions, isSkip } from "./arguments.cjs";
import { engineOf, type MaybePromise, then } from "./engine.cjs";
import type { Exchange, RateLimitInfo } from "./exchange.cjs";
import { Mount } from "./express/mount.cjs";
import { showStanding } from "./express/standing.cjs";
import type { Limiter } from "./limiter.cjs";
import { sendRefusal } from "./node-http/admit.cjs";
import { passOn } from "./pass-on.cjs";
import type { Tier } from "./policy.cjs";

export { PenstockStore, type StoreOptions } from "./express/store.cjs";

declare global {
  // eslint-disable-next-line @typescript-eslint/no-namespace -- Express's types are extended in no other way.
  namespace Express {
    interface Request {
      /** Where the client stands in the tier that the headers show, if any tier applied. */
      rateLimit?: RateLimitInfo;
    }
  }
}

export interface LimitOptions {
  /** The one tier to apply, whatever its `routes`: its name, or the tier itself. Default: every tier that isn't `manual`. */
  tier?: string | Tier;
  /** The values of `attr:` key parts. */
  attrs?: (req: Request, res: Response) => MaybePromise<Attrs | undefined>;
  /** Lets a request pass this middleware uncounted and unscreened. */
  skip?: (req: Request, res: Response) => MaybePromise<boolean | undefined>;
  /** Answers a request that is turned away. The limit headers and the status are set already. */
  onRefusal?: (req: Request, res: Response, next: NextFunction, refusal: Refusal) => unknown;
}

/** Middleware for Express 4 and 5. However often it is mounted, it charges no counter twice for a request. */
export function limit(limiter: Limiter, options: LimitOptions = {}): RequestHandler {
  const engine = engineOf(limiter);
  checkOptions("limit", options, ["tier", "attrs", "skip", "onRefusal"]);
  checkFunctions(options, ["attrs", "skip", "onRefusal"]);
  const { attrs, skip, onRefusal } = options;
  const tier = options.tier === undefined ? undefined : engine.attach(options.tier);
  const mount = new Mount(engine, tier, attrs);

  const decide = (given: boolean | undefined, req: Request, res: Response): MaybePromise<Exchange | undefined> =>
    mount.decide(penstock, req, res, isSkip(given));

  /** Gives whether the request may go on. */
  const answer = (exchange: Exchange | undefined, req: Request, res: Response, next: NextFunction): MaybePromise<boolean> => {
    if (exchange === undefined) return true;
    showStanding(req, exchange);
    const { refusal } = exchange;
    if (refusal === undefined) return true;
    if (res.headersSent) return false;
    res.statusCode = refusal.status;
    return then(onRefusal ? onRefusal(req, res, next, refusal) : sendRefusal(res, refusal), () => false);
  };

  const handle = (req: Request, res: Response, next: NextFunction): MaybePromise<boolean> =>
    then(then(skip?.(req, res), decide, req, res), answer, req, res, next);

  function penstock(req: Request, res: Response, next: NextFunction): void {
    passOn(handle, req, res, next);
  }

  if (attrs !== undefined) engine.attrSources.addMiddleware(penstock);
  return penstock;
}
