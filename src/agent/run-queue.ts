import { RuntimeError } from "../errors.ts";

/** A key may hold this many places for each that is still free: alone, four fifths of them. */
const HELD_PER_FREE: number = 4;
/** How far the latest gap between two runs' ends moves the estimate of the next. */
const SMOOTHING: number = 0.2;
const MAX_RETRY_SECONDS: number = 60;

/** Bounds the runs in progress, most of which wait for the engine. A run keeps its place through all its rounds. */
export class RunQueue {
  readonly #places: number;
  readonly #nowMs: () => number;
  readonly #heldBy: Map<string | null, number> = new Map();
  #held: number = 0;
  #gapMs: number = 0;
  /** When a run last ended, or began on an idle server. */
  #sinceMs: number = 0;

  constructor(places: number, nowMs: () => number) {
    this.#places = places;
    this.#nowMs = nowMs;
  }

  /** Returns the way to leave, to be taken once. Without keys there is nobody to keep room for. */
  enter(key: string | null): () => void {
    const [own, free] = [this.#heldBy.get(key) ?? 0, this.#places - this.#held];
    if (free <= 0) throw this.#refusal(`The server has ${this.#held} runs in progress, which is its limit.`);
    if (key !== null && own >= HELD_PER_FREE * free)
      throw this.#refusal(
        `The key "${key}" has ${own} runs in progress, and the last ${free} places are for other keys.`,
      );
    if (this.#held === 0) this.#sinceMs = this.#nowMs();
    this.#count(key, 1);
    return () => {
      const nowMs = this.#nowMs();
      this.#gapMs += SMOOTHING * (nowMs - this.#sinceMs - this.#gapMs);
      this.#sinceMs = nowMs;
      this.#count(key, -1);
    };
  }

  #count(key: string | null, change: number): void {
    const own = (this.#heldBy.get(key) ?? 0) + change;
    this.#held += change;
    if (own === 0) this.#heldBy.delete(key);
    else this.#heldBy.set(key, own);
  }

  #refusal(problem: string): RuntimeError {
    const retryAfterSeconds = Math.min(Math.max(Math.ceil(this.#gapMs / 1000), 1), MAX_RETRY_SECONDS);
    return new RuntimeError({ code: "queue_full", problem, remedy: "Try again shortly.", retryAfterSeconds });
  }
}
