// node deploy/express/app.mjs
import express from "express";

import { penstock } from "./penstock.mjs";

const app = express();
app.use(penstock(process.env.PENSTOCK_URL ?? "http://127.0.0.1:8081"));
app.post("/auth/login", (_request, response) => {
  response.json({ token: "example" });
});
app.get("/clips", (_request, response) => {
  response.json([]);
});
app.listen(Number(process.env.PORT ?? 8000), "127.0.0.1");
