import { type Problem, RuntimeError } from "../../errors.ts";

/** A key may hold this many places for each free one, so a single key can take at most four fifths. */
const HELD_PER_FREE: number = 4;
/** The weight of the newest sample in the moving average of the time between run ends, which sets Retry-After. */
const SMOOTHING: number = 0.2;
const MAX_RETRY_SECONDS: number = 60;

export const SHUTDOWN: Problem = { code: "unavailable", problem: "The runtime is shutting down." };

/** Cancels a run, and resolves when it has been settled and stored. */
type CancelRun = () => Promise<unknown>;

/** Bounds the runs in progress, most of which wait for the engine. A run keeps its place through all its rounds. */
export class RunQueue {
  readonly #places: number;
  readonly #nowMs: () => number;
  readonly #heldBy: Map<string | null, number> = new Map();
  readonly #runs: Set<CancelRun> = new Set();
  #isClosed: boolean = false;
  #gapMs: number = 0;
  /** When a run last ended, or began on an idle server. */
  #sinceMs: number = 0;

  constructor(places: number, nowMs: () => number) {
    this.#places = places;
    this.#nowMs = nowMs;
  }

  /** Returns a function that leaves the queue. The per-key share applies only on a server with keys. */
  enter(key: string | null, cancel: CancelRun): () => void {
    this.checkOpen();
    const own = this.#heldBy.get(key) ?? 0;
    const free = this.#places - this.#runs.size;
    if (free <= 0) throw this.#refusal(`The server has ${this.#runs.size} runs in progress, which is its limit.`);
    if (key !== null && own >= HELD_PER_FREE * free)
      throw this.#refusal(
        `The key "${key}" has ${own} runs in progress, and the last ${free} places are for other keys.`,
      );
    if (this.#runs.size === 0) this.#sinceMs = this.#nowMs();
    this.#runs.add(cancel);
    this.#count(key, 1);
    return () => {
      if (!this.#runs.delete(cancel)) return;
      const nowMs = this.#nowMs();
      this.#gapMs += SMOOTHING * (nowMs - this.#sinceMs - this.#gapMs);
      this.#sinceMs = nowMs;
      this.#count(key, -1);
    };
  }

  checkOpen(): void {
    if (this.#isClosed) throw new RuntimeError(SHUTDOWN);
  }

  /** Refuses new runs, and cancels those in progress. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#runs].map((cancel) => cancel()));
  }

  #count(key: string | null, change: number): void {
    const own = (this.#heldBy.get(key) ?? 0) + change;
    if (own === 0) this.#heldBy.delete(key);
    else this.#heldBy.set(key, own);
  }

  #refusal(problem: string): RuntimeError {
    const retryAfterSeconds = Math.min(Math.max(Math.ceil(this.#gapMs / 1000), 1), MAX_RETRY_SECONDS);
    return new RuntimeError({ code: "queue_full", problem, remedy: "Try again shortly.", retryAfterSeconds });
  }
}
