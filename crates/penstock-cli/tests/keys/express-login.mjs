// Answers with the account that a lenient Express application would check. Usage: … PORT
import express from "express";

const app = express();
app.use(express.json({ type: ["json", "+json", "text/plain"], limit: "1mb" }));
app.use(express.urlencoded({ extended: true, limit: "1mb" }));
app.post("/login", (request, response) => {
  const { email } = Object.assign({}, request.body, request.query);
  response.end(String(email).trim().toLowerCase());
});
app.listen(Number(process.argv[2]), "127.0.0.1");
