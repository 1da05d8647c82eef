// Has a WebSocket echo messages, prints "echoed", and closes on SIGTERM. Usage: websocket.mjs URL
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { on, once } from "node:events";
import WebSocket from "ws";

const socket = new WebSocket(process.argv[2]);
const messages = on(socket, "message");
const next = async () => (await messages.next()).value[0];

assert.equal(String(await next()), "welcome");
for (const size of [1, 100, 70_000, 3_000_000]) {
  const message = randomBytes(size);
  socket.send(message);
  assert.ok(message.equals(await next()));
}
const told = once(process, "SIGTERM");
console.log("echoed");

await told;
socket.send("still there");
assert.equal(String(await next()), "still there");
socket.close(1000);
assert.equal((await once(socket, "close"))[0], 1000);
