/**
 * Node accepts one connection in each turn of the event loop. If a key's burst of requests all began at once, the turns
 * would be long, and another key's connection would wait behind the burst for as long as all of it takes.
 */
import { setImmediate } from "node:timers/promises";

/** A key's requests begin at once while it has no more than this many in progress. */
const FEW_REQUESTS: number = 4;
/** However many connections go on arriving, one of those that wait begins after this many turns. */
const MAX_SKIPPED_TURNS: number = 100;

/** Begins busy keys' requests one at a time, in turns that no connection has arrived in. */
export class StartTurns {
  readonly #inProgress: Map<string, number> = new Map();
  /** The key whose turn is next comes first. */
  readonly #waiting: Map<string, (() => void)[]> = new Map();
  readonly #connections: WeakSet<object> = new WeakSet();
  #hasArrival: boolean = false;
  #isServing: boolean = false;

  /** Call for each request, before its key is known. Only a new connection suggests that more wait to be accepted. */
  noteArrival(connection: object): void {
    this.#hasArrival ||= !this.#connections.has(connection);
    this.#connections.add(connection);
  }

  async run(key: string, handle: () => Promise<unknown>): Promise<void> {
    try {
      if (this.#count(key, 1) > FEW_REQUESTS) await this.#wait(key);
      await handle();
    } finally {
      this.#count(key, -1);
    }
  }

  #count(key: string, change: number): number {
    const count = (this.#inProgress.get(key) ?? 0) + change;
    this.#inProgress.set(key, count);
    return count;
  }

  #wait(key: string): Promise<void> {
    return new Promise((begin) => {
      this.#waiting.set(key, [...(this.#waiting.get(key) ?? []), begin]);
      if (!this.#isServing) void this.#serve();
    });
  }

  async #serve(): Promise<void> {
    this.#isServing = true;
    // A key that is put back is met again by this loop, after the others.
    for (const key of this.#waiting.keys()) {
      await this.#awaitCalmTurn();
      const [begin, ...rest] = this.#waiting.get(key) ?? [];
      this.#waiting.delete(key);
      if (rest.length > 0) this.#waiting.set(key, rest);
      begin?.();
    }
    this.#isServing = false;
  }

  async #awaitCalmTurn(): Promise<void> {
    for (let skipped = 0; skipped < MAX_SKIPPED_TURNS; skipped += 1) {
      this.#hasArrival = false;
      await setImmediate();
      if (!this.#hasArrival) return;
    }
  }
}
