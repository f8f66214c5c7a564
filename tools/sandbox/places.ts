import type { KeyName } from "./shares.ts";

/** One session's request for a place, and then its hold on it. */
export interface Claim {
  readonly key: KeyName;
  grant(): void;
  /** Asks the holder to pause its sandbox and release the place. It declines while its code runs. */
  pause(): void;
}

/** Limits how many sandboxes are in use, and shares that number fairly between keys. */
export class Places {
  readonly #count: number;
  readonly #held: Set<Claim> = new Set();
  /** Each key's claims, oldest first. A key goes to the end when it gets or releases a place, so keys take turns. */
  readonly #waiting: Map<KeyName, Claim[]> = new Map();
  #isServing: boolean = false;

  constructor(count: number) {
    this.#count = count;
  }

  request(claim: Claim): void {
    this.#waiting.set(claim.key, [...(this.#waiting.get(claim.key) ?? []), claim]);
    this.serve();
  }

  /** Also withdraws a claim that is still waiting. */
  release(claim: Claim): void {
    this.#held.delete(claim);
    this.#requeue(claim);
    this.serve();
  }

  /** Grants what can be granted. Call it when a holder's code has ended, since that holder can now be paused. */
  serve(): void {
    // Pausing a holder calls `release`.
    if (this.#isServing) return;
    this.#isServing = true;
    for (let next = this.#findNext(); next !== undefined && this.#makeRoom(next.key); next = this.#findNext()) {
      this.#held.add(next);
      this.#requeue(next);
      next.grant();
    }
    this.#isServing = false;
  }

  #countHeld(key: KeyName): number {
    return [...this.#held].filter((claim) => claim.key === key).length;
  }

  /** The oldest claim of the key that holds the fewest places. */
  #findNext(): Claim | undefined {
    const firsts = [...this.#waiting.values()].flatMap((claims) => claims.slice(0, 1));
    return firsts.sort((a, b) => this.#countHeld(a.key) - this.#countHeld(b.key))[0];
  }

  #makeRoom(key: KeyName): boolean {
    const own = this.#countHeld(key);
    // Running code cannot be paused, so the last place is kept for a key that has none.
    const needed = key !== null && own > 0 ? 2 : 1;
    const hasRoom = (): boolean => this.#count - this.#held.size >= needed;
    const mostFirst = [...this.#held].sort((a, b) => this.#countHeld(b.key) - this.#countHeld(a.key));
    for (const holder of mostFirst) if (!hasRoom() && this.#countHeld(holder.key) > own + 1) holder.pause();
    return hasRoom();
  }

  /** Takes the claim out of the queue, and moves the rest of its key's claims to the end. */
  #requeue(claim: Claim): void {
    const others = this.#waiting.get(claim.key)?.filter((other) => other !== claim) ?? [];
    this.#waiting.delete(claim.key);
    if (others.length > 0) this.#waiting.set(claim.key, others);
  }
}
