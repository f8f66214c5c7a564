import { EventEmitter, once } from "node:events";
import type { ResponseEvent } from "./wire.ts";

/** A client that is far behind catches up in batches of this size, so that other streams are not blocked. */
const EVENTS_PER_WRITE: number = 256;

export function* batchEvents(events: readonly ResponseEvent[], first: number): Generator<ResponseEvent[]> {
  for (let next = first; next < events.length; next += EVENTS_PER_WRITE)
    yield events.slice(next, next + EVENTS_PER_WRITE);
}

/** A response in progress. Other requests can cancel it, and can stream it if it is a background response. */
export class LiveResponse {
  /** Kept only for a background response. An event's index is its sequence number. */
  readonly events: ResponseEvent[] = [];
  readonly #controller: AbortController = new AbortController();
  readonly #emitter: EventEmitter = new EventEmitter().setMaxListeners(0);
  #hasEnded: boolean = false;

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  publish(events: readonly ResponseEvent[]): void {
    for (const event of events) this.events.push(event);
    this.#emitter.emit("change");
  }

  end(): void {
    this.#hasEnded = true;
    this.#emitter.emit("change");
  }

  /** Resolves when the response has been stored. */
  async cancel(): Promise<void> {
    this.#controller.abort();
    while (!this.#hasEnded) await once(this.#emitter, "change");
  }

  /** The events from sequence number `first` on. A reader who leaves does not stop the response. */
  async *follow(first: number, hangUp: AbortSignal): AsyncGenerator<ResponseEvent[]> {
    for (let next = first; !hangUp.aborted; ) {
      const batch = this.events.slice(next, next + EVENTS_PER_WRITE);
      next += batch.length;
      if (batch.length > 0) yield batch;
      else if (this.#hasEnded) return;
      else await once(this.#emitter, "change", { signal: hangUp }).catch(() => undefined);
    }
  }
}
