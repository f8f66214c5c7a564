import type { Pointer } from "../c-api.ts";
import { bytesPerElement, type Session } from "../session.ts";
import type { CacheTensor } from "../signature.ts";

export const cacheBytesPerToken = (tensors: readonly CacheTensor[]): number =>
  tensors.reduce((sum, { heads, headSize, element }) => sum + heads * headSize * bytesPerElement(element), 0);

/**
 * The keys and values of one sequence, for a graph that runs as it was exported. Each is
 * `[1, heads, capacity, headSize]` and bound as both past and present, so that a step writes only its own positions.
 * Sliding-window layers get the full length too: a buffer the size of the window forgets old positions, and gives
 * wrong logits once it is rewound.
 */
export class KvCache {
  readonly #session: Session;
  readonly #tensors: readonly CacheTensor[];
  readonly #values: Pointer[];
  /** Empty on a GPU. On the host, pages that were never written take no memory. */
  readonly #hostBuffers: Uint8Array[] = [];

  constructor(session: Session, tensors: readonly CacheTensor[], capacityTokens: number) {
    this.#session = session;
    this.#tensors = tensors;
    this.#values = tensors.map((tensor) => {
      const shape = [1, tensor.heads, capacityTokens, tensor.headSize];
      if (!session.isOnHost) return session.allocate(shape, tensor.element);
      const buffer = new Uint8Array(capacityTokens * cacheBytesPerToken([tensor]));
      this.#hostBuffers.push(buffer);
      return session.own("Value", session.wrap(buffer, shape, tensor.element));
    });
  }

  /** Creates an I/O binding with this cache as both past and present. */
  newBinding(): Pointer {
    const binding = this.#session.newBinding();
    for (const [index, { past, present }] of this.#tensors.entries()) {
      this.#session.bind(binding, "Input", past, this.#values[index] as Pointer);
      this.#session.bind(binding, "Output", present, this.#values[index] as Pointer);
    }
    return binding;
  }

  /** Copies the first `tokens` positions of `source`. A GPU copies the whole cache, within device memory. */
  copyFrom(source: KvCache, tokens: number): void {
    if (!this.#session.isOnHost) this.#session.copy(source.#values, this.#values);
    for (const [index, target] of this.#hostBuffers.entries()) {
      const { heads, headSize, element } = this.#tensors[index] as CacheTensor;
      const origin = source.#hostBuffers[index] as Uint8Array;
      for (let start = 0; start < target.length; start += target.length / heads) {
        target.set(origin.subarray(start, start + tokens * headSize * bytesPerElement(element)), start);
      }
    }
  }
}
