import { LRUCache } from "lru-cache";

const SEQUENCES_PER_OWNER: number = 64;
const MAX_BYTES: number = 64 * 2 ** 20;

function sharedLength(a: ArrayLike<number>, b: ArrayLike<number>): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length += 1;
  return length;
}

/**
 * What each owner has lately had an engine compute. Where the engine has one cache for all, an owner is told of no more
 * cached tokens than its own past explains, so that the count says nothing of anybody else's prompts.
 */
export class OwnPrefixes {
  readonly #byOwner: LRUCache<string, Uint32Array[]> = new LRUCache({
    maxSize: MAX_BYTES,
    sizeCalculation: (sequences) => sequences.reduce((sum, { byteLength }) => sum + byteLength, 1),
  });

  longest(owner: string, prompt: readonly number[]): number {
    return Math.max(0, ...(this.#byOwner.get(owner) ?? []).map((sequence) => sharedLength(sequence, prompt)));
  }

  add(owner: string, ids: readonly number[]): void {
    const others = (this.#byOwner.get(owner) ?? []).filter((it) => sharedLength(it, ids) < it.length);
    this.#byOwner.set(owner, [Uint32Array.from(ids), ...others].slice(0, SEQUENCES_PER_OWNER));
  }
}
