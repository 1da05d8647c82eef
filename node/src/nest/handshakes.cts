// Finds the request that opened a WebSocket.

import type { IncomingMessage } from "node:http";

import type { Type } from "@nestjs/common";

import { PenstockError } from "../errors.cjs";
import { peerOf } from "../node-http/admit.cjs";

export interface Handshake {
  url: string;
  headers: IncomingMessage["headers"];
  peer: string;
}

const handshakes = new WeakMap<object, Handshake>();
const watched = new WeakSet<object>();

export function handshakeFrom({ url = "/", headers, socket }: IncomingMessage): Handshake {
  return { url, headers, peer: peerOf(socket) };
}

/** A client of `ws` keeps nothing of its request, which only the gateway's `handleConnection` is shown. */
export function watchHandshakes({ prototype }: Type): void {
  if (watched.has(prototype)) return;
  watched.add(prototype);
  const own = prototype.handleConnection as ((...given: unknown[]) => unknown) | undefined;
  prototype.handleConnection = function (this: unknown, ...given: [object, IncomingMessage?]) {
    const [client, request] = given;
    if (request?.socket?.destroyed === false) handshakes.set(client, handshakeFrom(request));
    return own?.apply(this, given);
  };
}

export function handshakeOf(client: object): Handshake {
  const { handshake: own } = client as { handshake?: Omit<Handshake, "peer"> & { address?: string } };
  // socket.io has no address for a Unix socket.
  if (own !== undefined) return { url: own.url, headers: own.headers, peer: own.address ?? "127.0.0.1" };
  const handshake = handshakes.get(client);
  if (handshake !== undefined) return handshake;
  throw new PenstockError(
    "the request that opened this WebSocket is unknown. Use socket.io or ws, and write `handleConnection` as a method",
  );
}
