// Writes a request for the addon as bytes, which it takes in a third of the time that text and lists need.

/** Room for a usual request. A larger one has a buffer of its own. */
const usual = Buffer.alloc(8192);
/** Up to this length, a loop is faster than a call of `write`. */
const SHORT_TEXT = 64;

/** Read by packet.rs. Each one overwrites the last. */
export class Packet {
  bytes = usual;
  #at = 0;

  number(number: number): this {
    this.#reserve(4);
    const { bytes } = this;
    const at = this.#at;
    bytes[at] = number;
    bytes[at + 1] = number >>> 8;
    bytes[at + 2] = number >>> 16;
    bytes[at + 3] = number >>> 24;
    this.#at = at + 4;
    return this;
  }

  /** Its length plus one, and its UTF-8. `undefined`, which also ends a list, is a 0. */
  text(text: string | undefined): this {
    if (text === undefined) return this.number(0);
    this.#reserve(4 + 3 * text.length);
    const { bytes } = this;
    const start = this.#at + 4;
    let length = 0;
    if (text.length <= SHORT_TEXT) {
      for (let code; length < text.length && (code = text.charCodeAt(length)) < 128; ) bytes[start + length++] = code;
    }
    if (length < text.length) length = bytes.write(text, start);
    this.number(length + 1).#at += length;
    return this;
  }

  list(texts: string[] | undefined): this {
    if (texts !== undefined) for (const text of texts) this.text(text);
    return this.text(undefined);
  }

  #reserve(length: number): void {
    if (this.#at + length > this.bytes.length) this.bytes = Buffer.concat([this.bytes], 2 * (this.#at + length));
  }
}
