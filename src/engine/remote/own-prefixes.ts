import { LRUCache } from "lru-cache";

const SEQUENCES_PER_OWNER: number = 64;
const MAX_BYTES: number = 64 * 2 ** 20;

function sharedLength(a: ArrayLike<number>, b: ArrayLike<number>): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length += 1;
  return length;
}

/**
 * The token sequences that each cache owner recently sent. Where an engine shares one cache among all owners, the
 * reported cached tokens are capped by the owner's own history, so that they reveal nothing of others' prompts.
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
