const [LINE_FEED, ZERO] = [10, 48];

/** Reads the addon's lines in turn, in a third of the time that `split` and `Number` take. Each ends in a line feed. */
export class Lines {
  #at = 0;

  constructor(private readonly text: string) {}

  get hasMore(): boolean {
    return this.#at < this.text.length;
  }

  next(): string {
    const start = this.#at;
    this.#at = this.text.indexOf("\n", start) + 1;
    return this.text.slice(start, this.#at - 1);
  }

  number(): number {
    let number = 0;
    for (let code; (code = this.text.charCodeAt(this.#at++)) > LINE_FEED; ) number = number * 10 + code - ZERO;
    return number;
  }

  rest(): string {
    return this.text.slice(this.#at);
  }
}
