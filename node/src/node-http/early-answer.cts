// A middleware or a hook may serve a request before the decision to which some of its tiers were left.

import { type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";

import { isPending, type MaybePromise } from "../engine.cjs";
import { ClientLeft, warnOnce } from "../errors.cjs";
import type { Exchange } from "../exchange.cjs";
import { setHeaders } from "../header-lines.cjs";
import { holdResponse, type Verdict } from "./held-response.cjs";

const WORK_WAS_DONE =
  "a middleware or a hook served a request before the limiter had its `attrs` or its body, so the request was " +
  "turned away only after its work was done. Give the limiter those ahead of that middleware";

/**
 * Makes that decision as the response begins, and sends a refusal in its place. `owed` holds `subject`
 * until some decision takes those tiers.
 */
export function decideIfServedEarly<Subject extends object>(
  req: IncomingMessage,
  res: ServerResponse,
  [owed, subject]: [WeakSet<Subject>, Subject],
  decide: () => MaybePromise<Exchange>,
): void {
  const decided = ({ headers, refusal }: Exchange): Verdict => () => {
    setHeaders(res, headers);
    if (refusal !== undefined) warnOnce("PENSTOCK_ANSWERED_BEFORE_ATTRS", WORK_WAS_DONE);
    return refusal;
  };
  holdResponse(res, (status) => {
    // Sign-in answers with a redirect or an error, and CORS with no content.
    if (status >= 300 || req.method === "OPTIONS" || !owed.delete(subject)) return undefined;
    try {
      const exchange = decide();
      return isPending(exchange) ? exchange.then(decided, failed) : decided(exchange);
    } catch (error) {
      return failed(error);
    }
  });
}

/** No error handler can answer by now. */
function failed(error: unknown): Verdict {
  if (!(error instanceof ClientLeft)) warnOnce("PENSTOCK_ANSWERED_BEFORE_ATTRS", WORK_WAS_DONE);
  const status = (error as { statusCode?: number }).statusCode ?? 500;
  return () => ({ status, contentType: "text/plain", body: STATUS_CODES[status] ?? "" });
}
