// An Express application whose users name themselves in a header.
import express from "express";

import { penstock } from "../../../../deploy/express/penstock.mjs";

const app = express();
app.use(penstock(process.env.PENSTOCK_URL ?? "", (request) => ({ user: request.get("x-user") })));
app.get("/", (_request, response) => {
  response.end();
});
app.listen(Number(process.env.PORT), "127.0.0.1");
