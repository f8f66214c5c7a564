/** Marks a block that a slot has freed. */
const DROPPED: number = -1;

/**
 * Which blocks of a paged cache hold each slot's tokens. Slots with one prefix share its full blocks, so nothing is
 * copied.
 */
export class BlockTable {
  readonly blockTokens: number;
  readonly #blocksBySlot: number[][];
  readonly #refCounts: Uint16Array;
  readonly #free: number[];

  constructor(slots: number, poolBlocks: number, blockTokens: number) {
    this.blockTokens = blockTokens;
    this.#blocksBySlot = Array.from({ length: slots }, () => []);
    this.#refCounts = new Uint16Array(poolBlocks);
    this.#free = [...this.#refCounts.keys()].reverse();
  }

  /** Returns the slot's blocks, after allocating unshared ones from `pastTokens` up to `totalTokens`. */
  forWriting(slot: number, pastTokens: number, totalTokens: number): readonly number[] {
    const blocks = this.#blocksBySlot[slot] as number[];
    this.#replace(slot, blocks.slice(0, Math.ceil(pastTokens / this.blockTokens)));
    if (this.#ownTokens(slot, pastTokens) < pastTokens) throw new Error("A step would write into a shared block.");
    const kept = this.#blocksBySlot[slot] as number[];
    while (kept.length * this.blockTokens < totalTokens) {
      const block = this.#free.pop();
      if (block === undefined) throw new Error("The cache has no free block.");
      this.#refCounts[block] = 1;
      kept.push(block);
    }
    return kept;
  }

  /** Returns how many of the `tokens` the slot `to` then has. A block that is shared cannot be continued halfway. */
  share(from: number, to: number, tokens: number): number {
    const kept = from === to ? this.#ownTokens(to, tokens) : tokens - (tokens % this.blockTokens);
    this.#replace(to, (this.#blocksBySlot[from] as number[]).slice(0, Math.ceil(kept / this.blockTokens)));
    return kept;
  }

  /** Frees the slot's blocks, except those at these indices in its sequence. */
  keep(slot: number, places: readonly number[]): void {
    const kept = new Set(places);
    const blocks = (this.#blocksBySlot[slot] as number[]).map((block, place) => (kept.has(place) ? block : DROPPED));
    this.#replace(slot, blocks);
  }

  #ownTokens(slot: number, tokens: number): number {
    const block = this.#blocksBySlot[slot]?.[Math.floor(tokens / this.blockTokens)];
    return block !== undefined && this.#refCounts[block] !== 1 ? tokens - (tokens % this.blockTokens) : tokens;
  }

  #replace(slot: number, blocks: number[]): void {
    const users = this.#refCounts;
    for (const block of blocks) if (block !== DROPPED) users[block] = (users[block] as number) + 1;
    for (const block of this.#blocksBySlot[slot] as number[]) {
      if (block === DROPPED) continue;
      users[block] = (users[block] as number) - 1;
      if (users[block] === 0) this.#free.push(block);
    }
    this.#blocksBySlot[slot] = blocks;
  }
}
