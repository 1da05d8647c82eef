// An identity provider built on `jose`. Usage: issuer.mjs PORT [TLS_PORT CERT KEY]
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { json } from "node:stream/consumers";

import * as jose from "jose";

const [port, tlsPort, certFile, keyFile] = process.argv.slice(2);
const pairs = new Map();
let published = [];
let fetches = 0;

// A key is named by its algorithm and perhaps a suffix, as in "ES256-old".
async function pair(name) {
  if (!pairs.has(name)) {
    pairs.set(name, await jose.generateKeyPair(name.split("-")[0], { extractable: true }));
  }
  return pairs.get(name);
}

const routes = {
  async "/sign"({ key, secret, header, claims }) {
    if (header.alg === "none") return new jose.UnsecuredJWT(claims).encode();
    const signer = secret ? new TextEncoder().encode(secret) : (await pair(key)).privateKey;
    return new jose.SignJWT(claims).setProtectedHeader(header).sign(signer, { crit: { odd: true } });
  },
  async "/pem"({ key }) {
    return jose.exportSPKI((await pair(key)).publicKey);
  },
  async "/publish"(keys) {
    const entry = async (stated) => ({
      ...(await jose.exportJWK((await pair(stated.kid)).publicKey)),
      ...stated,
    });
    published = await Promise.all(keys.map(entry));
    return "";
  },
  "/fetches": () => String(fetches),
};

async function answer(request, response) {
  if (request.method === "POST") return response.end(await routes[request.url](await json(request)));
  fetches += 1;
  response.end(JSON.stringify({ keys: published }));
}

if (tlsPort) {
  const identity = { cert: readFileSync(certFile), key: readFileSync(keyFile) };
  https.createServer(identity, answer).listen(Number(tlsPort), "127.0.0.1");
}
http.createServer(answer).listen(Number(port), "127.0.0.1");
