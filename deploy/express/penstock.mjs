/** @import { Request, RequestHandler } from "express" */

/**
 * Express middleware that asks Penstock about each request. If Penstock can't be asked, the error
 * goes to Express's error handler and the request is not served.
 *
 * @param {string} url Penstock's gateway listener
 * @param {(request: Request) => Record<string, string | number | undefined>} [attrs] `attr:` values
 * @returns {RequestHandler}
 */
export function penstock(url, attrs) {
  /** @param {Request} request */
  async function check(request) {
    const reply = await fetch(new URL("/v1/check", url), {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({
        method: request.method,
        path: request.originalUrl,
        ip: request.ip,
        headers: request.headersDistinct,
        attrs: attrs?.(request),
      }),
      signal: AbortSignal.timeout(5000),
    });
    if (!reply.ok) throw new Error(`Penstock answered ${reply.status}: ${await reply.text()}`);
    return reply.json();
  }

  return (request, response, next) => {
    check(request)
      .then(({ allowed, status, headers, body }) => {
        for (const [name, value] of Object.entries(headers)) response.appendHeader(name, value);
        if (allowed) next();
        else response.status(status).end(body);
      })
      .catch(next);
  };
}
