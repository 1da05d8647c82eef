// What the policy in docs/migrating.md replaces. Arguments: a port, and a header dialect.
import express from "express";
import { rateLimit } from "express-rate-limit";

const [port, standardHeaders] = process.argv.slice(2);
const shared = { standardHeaders, message: { error: "Too many requests" } };

const app = express();
app.set("trust proxy", "loopback");
app.use(
  rateLimit({
    ...shared,
    identifier: "global",
    limit: 40,
    windowMs: 3_600_000,
    skip: (request) => request.path === "/health",
  }),
);
app.use("/search", rateLimit({ ...shared, identifier: "search", limit: 8, windowMs: 600_000 }));
app.post(
  "/login",
  rateLimit({ ...shared, identifier: "login", limit: 3, windowMs: 900_000, skipSuccessfulRequests: true }),
);
app.use((request, response) => {
  response.status(Number(request.get("x-reply-status") ?? 200)).send("ok");
});
app.listen(Number(port), "127.0.0.1");
