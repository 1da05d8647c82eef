// Holds a response back at its first call, until it is known whether another must go in its place.

import type { ServerResponse } from "node:http";

import { isPending, type MaybePromise } from "../engine.cjs";

export interface Replacement {
  status: number;
  contentType: string;
  body: string;
}

/** Sets what headers it must, and says what to send. It is called as the hold ends. */
export type Verdict = () => Replacement | undefined;

type Writer = (...given: unknown[]) => unknown;

const WRITERS = ["writeHead", "flushHeaders", "write", "end"] as const;
/** They belong to the response that is dropped. Others, such as those of CORS, stay. */
const OWN_HEADERS = /^(content-(?!security)|etag$|last-modified$|accept-ranges$|cache-control$|expires$|location$|set-cookie$|trailer$|transfer-encoding$)/;

/** `judge` is asked once, with the status, and gives nothing to let the response go. It must not fail. */
export function holdResponse(res: ServerResponse, judge: (status: number) => MaybePromise<Verdict> | undefined): void {
  const writers = res as unknown as Record<(typeof WRITERS)[number], Writer>;
  const { writeHead, end } = writers;
  const held: (() => void)[] = [];
  let state: "unseen" | "held" | "sent" | "replaced" = "unseen";
  let [hasHead, owesDrain] = [false, false];

  const conclude = (verdict: Verdict): void => {
    for (const name of ["headersSent", "writableEnded"]) Reflect.deleteProperty(res, name);
    const replacement = verdict();
    state = "sent";
    if (replacement !== undefined) {
      for (const name of res.getHeaderNames()) if (OWN_HEADERS.test(name)) res.removeHeader(name);
      res.setHeader("Content-Type", replacement.contentType);
      res.setHeader("Content-Length", Buffer.byteLength(replacement.body));
      writeHead.call(res, replacement.status);
      end.call(res, replacement.body);
      state = "replaced";
    }
    for (const call of held.splice(0)) call();
    if (owesDrain) res.emit("drain");
  };

  const begin = (status: number): void => {
    const verdict = judge(status);
    if (verdict === undefined) return void (state = "sent");
    if (!isPending(verdict)) return conclude(verdict);
    state = "held";
    pretend(res, "headersSent");
    // The caller that would have caught a bad call's error has gone on.
    verdict.then(conclude).catch((error: Error) => res.destroy(error));
  };

  for (const name of WRITERS) {
    const write = writers[name];
    const call = (...given: unknown[]): unknown => {
      if (state === "unseen") begin(name === "writeHead" ? Number(given[0]) : res.statusCode);
      if (state === "sent") return write.apply(res, given);
      if (state === "replaced") {
        const done = given.at(-1);
        if (typeof done === "function") process.nextTick(done);
        return name === "write" || res;
      }
      // Wrappers that look at `_header` ask for the head before each write.
      if (name !== "writeHead" || !hasHead) held.push(() => call(...given));
      hasHead = true;
      owesDrain ||= name === "write";
      if (name === "end") pretend(res, "writableEnded");
      return name !== "write" && res;
    };
    writers[name] = call;
  }
}

/** Frameworks read these to learn that a request has been answered. */
function pretend(res: ServerResponse, name: "headersSent" | "writableEnded"): void {
  Object.defineProperty(res, name, { value: true, configurable: true });
}
