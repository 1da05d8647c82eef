// A Node API with streams of every kind. Usage: upstream.mjs PORT [CERT KEY]
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { WebSocketServer } from "ws";

const [port, cert, key] = process.argv.slice(2);
const MEBIBYTE = Buffer.alloc(1 << 20, "x");
let seen = 0;

/** @type {Record<string, (request: http.IncomingMessage, response: http.ServerResponse, query: URLSearchParams) => unknown>} */
const routes = {
  "/events": (_, response) => {
    response.writeHead(200, { "Content-Type": "text/event-stream" });
    response.write("data: first\n\n");
  },
  "/download": (_, response, query) =>
    pipeline(Readable.from(Array(Number(query.get("mebibytes"))).fill(MEBIBYTE)), response),
  "/echo": (request, response) => pipeline(request, response),
  "/trailers": (_, response) => {
    response.writeHead(200, { Trailer: "X-Checksum" });
    response.write("body");
    response.addTrailers({ "X-Checksum": "abc" });
    response.end();
  },
  "/accepted": async (request, response) => {
    response.writeHead(202, { "Content-Length": 0 }).flushHeaders();
    console.log(`late upload of ${(await digest(request)).length} bytes`);
    response.end();
  },
  "/brief": (request, response) => {
    console.log(`${request.method} ${request.url}`);
    response.end();
    // Node's own idle timeout, sped up.
    const { socket } = request;
    setTimeout(() => socket.destroy(), 3);
  },
  "/page": (_, response) => response.writeHead(200, { "Content-Type": "text/html" }).end("<p>"),
  "/seen": (_, response) => response.end(String(seen)),
};

/** @param {http.IncomingMessage} request */
async function digest(request) {
  const hash = createHash("md5");
  let length = 0;
  for await (const chunk of request) {
    length += chunk.length;
    hash.update(chunk);
  }
  return { length, md5: hash.digest("hex") };
}

/** @type {(request: http.IncomingMessage, response: http.ServerResponse) => Promise<void>} */
async function describe(request, response) {
  const { method, url, headers } = request;
  if (headers.origin) {
    response.setHeader("Access-Control-Allow-Origin", headers.origin);
    response.setHeader("Access-Control-Allow-Headers", "x-custom");
    response.setHeader("Access-Control-Max-Age", "0");
  }
  const body = await digest(request);
  if (url?.startsWith("/items")) seen += 1;
  response.end(JSON.stringify({ method, url, headers, ...body, trailers: request.trailers }));
}

/** @type {(request: http.IncomingMessage, response: http.ServerResponse) => Promise<void>} */
async function answer(request, response) {
  const { pathname, searchParams } = new URL(request.url ?? "/", "http://localhost");
  try {
    await (routes[pathname] ?? describe)(request, response, searchParams);
  } catch {
    response.destroy();
  }
}

const server = cert
  ? https.createServer({ cert: readFileSync(cert), key: readFileSync(key) }, answer)
  : http.createServer(answer);

server.on("checkContinue", (request, response) => {
  if (request.url === "/private") return response.writeHead(401).end();
  response.writeContinue();
  return answer(request, response);
});

new WebSocketServer({ server }).on("connection", (socket) => {
  socket.send("welcome");
  socket.on("message", (data, isBinary) => socket.send(data, { binary: isBinary }));
});

server.listen(Number(port), "127.0.0.1");
