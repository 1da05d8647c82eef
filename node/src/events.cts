import type { NativeListening } from "./addon.cjs";
import type { Engine } from "./engine.cjs";
import { orThrow } from "./errors.cjs";

/** A ban, a block or a `notify_at`, as a webhook is told of it. Times are in ISO 8601. */
export interface LimiterEvent {
  id: string;
  type: "client.banned" | "client.blocked" | "limit.reached";
  timestamp: string;
  /** A sentence for a chat tool. */
  text: string;
  data: {
    /** `null` for an operator's ban. */
    tier: string | null;
    key: string;
    /** `null` for the ban of an address or a range. */
    key_id: string | null;
    until: string | null;
    /** These three come with `limit.reached`. */
    percent?: number;
    used?: number;
    limit?: number;
  };
}

/** One listener's subscription. It keeps no process alive. */
export class Listening {
  readonly #native: NativeListening;

  constructor(
    engine: Engine,
    private readonly listener: (event: LimiterEvent) => unknown,
  ) {
    this.#native = orThrow(() => engine.native.listen(() => this.deliver()));
  }

  deliver(): void {
    for (let json; (json = this.#native.take()) !== null; ) void this.#tell(JSON.parse(json));
  }

  cancel(): void {
    this.#native.cancel();
  }

  /** A client can cause an event, so a listener's fault must not end the process. */
  async #tell(event: LimiterEvent): Promise<void> {
    try {
      await this.listener(event);
    } catch (error) {
      const cause = error instanceof Error ? error.stack : undefined;
      process.emitWarning(`a listener failed on the event ${event.id}`, { type: "PenstockWarning", code: "PENSTOCK_LISTENER", detail: cause });
    }
  }
}
