// Reads a copy of a `Request`'s body, and watches a `Response`'s for its end.

import { PenstockError } from "../errors.cjs";
import { UnreadBody } from "../exchange.cjs";

/** No parser has bounded the body yet, so this does. */
export const LONGEST_BODY = 1024 * 1024;
export const LONGEST_PROMPT = 32 * 1024 * 1024;

export class BodyTooLong extends Error {}

/** For `Particulars.body`. The handler can still read the body. */
export async function copyOfBody(request: Request, longest: number): Promise<Buffer | UnreadBody> {
  if (request.bodyUsed) {
    return new UnreadBody(() => new PenstockError("a tier reads a `body:` part, but the body has been read already"));
  }
  const reader = request.clone().body?.getReader();
  const chunks: Uint8Array[] = [];
  for (let length = 0; length <= longest; ) {
    const chunk = (await reader?.read())?.value as Uint8Array | undefined;
    if (chunk === undefined) return Buffer.concat(chunks);
    chunks.push(chunk);
    length += chunk.byteLength;
  }
  // It settles only once the original is cancelled too.
  reader?.cancel().catch(() => {});
  return new UnreadBody(() => new BodyTooLong(`The body is longer than ${longest} bytes.`));
}

/** Servers give an empty stream to a request with no body. */
export async function hasBytes(request: Request): Promise<boolean> {
  return (await copyOfBody(request, 0)) instanceof UnreadBody;
}

/** The same bytes, read no sooner. `onEnd` is awaited before the reader hears of the end, or has all of `length`. */
export function watched(
  body: ReadableStream,
  length: number,
  onChunk: (chunk: unknown) => void,
  onEnd: (isWhole: boolean) => unknown,
): ReadableStream {
  const reader = body.getReader();
  let read = 0;
  return new ReadableStream(
    {
      async pull(controller) {
        const { done, value } = await reader.read().catch(async (error: unknown) => {
          await onEnd(false);
          throw error;
        });
        onChunk(value);
        if (done || (read += value?.byteLength) >= length) await onEnd(true);
        if (done) controller.close();
        else controller.enqueue(value);
      },
      async cancel(reason) {
        await Promise.all([onEnd(false), reader.cancel(reason)]);
      },
    },
    { highWaterMark: 0 },
  );
}
