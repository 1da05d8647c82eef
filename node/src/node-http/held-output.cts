import type { ServerResponse } from "node:http";
import type { ServerHttp2Stream } from "node:http2";
import type { Writable } from "node:stream";

const holds = new WeakMap<Writable, { count: number; resume: () => void }>();

/**
 * Keeps what a response writes in the buffer of its socket, or its HTTP/2 stream, until the result is called.
 * Putting `end` itself off would leave `headersSent` false, and the application would answer twice.
 */
export function holdOutput(res: ServerResponse): () => void {
  const stream = (res as { stream?: ServerHttp2Stream }).stream;
  const socket = stream ?? res.socket;
  if (typeof socket?.cork !== "function") return () => {};
  const hold = holds.get(socket) ?? { count: 0, resume: stream ? holdFrames(stream) : cork(socket) };
  holds.set(socket, hold);
  hold.count += 1;
  return () => {
    if (--hold.count > 0) return;
    holds.delete(socket);
    hold.resume();
  };
}

function cork(socket: Writable): () => void {
  socket.cork();
  // `end` uncorks the socket however often it was corked.
  socket.uncork = () => {};
  return () => {
    delete (socket as Partial<Writable>).uncork;
    for (let corks = socket.writableCorked; corks > 0; corks--) socket.uncork();
  };
}

/** The frames that open and end a reply pass a cork. */
function holdFrames(stream: ServerHttp2Stream): () => void {
  const uncork = cork(stream);
  let head: Parameters<typeof stream.respond> | undefined;
  let ending: Parameters<typeof stream.end> | undefined;
  stream.respond = (...given) => {
    head = given;
    Object.defineProperty(stream, "headersSent", { value: true, configurable: true });
  };
  stream.end = ((...given: NonNullable<typeof ending>) => ((ending ??= given), stream)) as typeof stream.end;
  return () => {
    for (const name of ["respond", "end", "headersSent"]) Reflect.deleteProperty(stream, name);
    try {
      if (head !== undefined && !stream.destroyed && !stream.closed) stream.respond(...head);
    } catch (error) {
      stream.destroy(error as Error);
    }
    uncork();
    if (ending !== undefined) stream.end(...ending);
  };
}
