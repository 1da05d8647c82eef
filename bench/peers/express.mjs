// Express behind express-rate-limit. Arguments: a port, a limit a minute and the refusal's body.
import express from "express";
import { rateLimit } from "express-rate-limit";

const [port, limit, message] = process.argv.slice(2);

const app = express();
app.disable("etag");
app.disable("x-powered-by");
app.use(rateLimit({ limit: Number(limit), windowMs: 60_000, message, validate: false }));
app.use((_request, response) => {
  response.json({ ok: true });
});
app.listen(Number(port), "127.0.0.1");
