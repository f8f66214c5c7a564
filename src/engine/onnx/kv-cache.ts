import type { Pointer } from "./c-api.ts";
import { bytesPerElement, CPU, type Session } from "./session.ts";
import type { CacheTensor } from "./signature.ts";

/**
 * The keys and values of one sequence, each `[1, heads, capacity, headSize]` and bound as both past and present, so
 * that a step writes only its own positions. Sliding-window layers get the full length too: a buffer the size of the
 * window forgets old positions, and gives wrong logits once it is rewound.
 */
export class KvCache {
  readonly binding: Pointer;
  readonly #session: Session;
  readonly #tensors: readonly CacheTensor[];
  readonly #capacityTokens: number;
  readonly #values: Pointer[] = [];
  /** Empty on a device. On the host, pages that were never written take no memory. */
  readonly #hostBuffers: Uint8Array[] = [];

  constructor(session: Session, tensors: readonly CacheTensor[], capacityTokens: number) {
    const { ort, placement } = session;
    this.#session = session;
    this.#tensors = tensors;
    this.#capacityTokens = capacityTokens;
    const allocator =
      placement.memory === CPU.memory
        ? undefined
        : session.own(
            "Allocator",
            ort.create("CreateAllocator", session.pointer, session.memoryInfo(placement.memory)),
          );
    for (const tensor of tensors) this.#values.push(session.own("Value", this.#allocate(tensor, allocator)));
    this.binding = session.own("IoBinding", ort.create("CreateIoBinding", session.pointer));
    for (const [index, { past, present }] of tensors.entries()) {
      ort.call("BindInput", this.binding, past, this.#values[index]);
      ort.call("BindOutput", this.binding, present, this.#values[index]);
    }
  }

  /** Makes this cache begin with the first `tokens` positions of `source`. */
  copyFrom(source: KvCache, tokens: number): void {
    if (this.#hostBuffers.length === 0) {
      this.#session.ort.call("CopyTensors", this.#session.env, source.#values, this.#values, null, this.#values.length);
      return;
    }
    for (const [index, { heads, headSize, element }] of this.#tensors.entries()) {
      const tokenBytes = headSize * bytesPerElement(element);
      for (let head = 0; head < heads; head += 1) {
        const start = head * this.#capacityTokens * tokenBytes;
        this.#hostBuffers[index]?.set(
          source.#hostBuffers[index]?.subarray(start, start + tokens * tokenBytes) ?? [],
          start,
        );
      }
    }
  }

  #allocate({ heads, headSize, element }: CacheTensor, allocator: Pointer | undefined): Pointer {
    const shape = [1, heads, this.#capacityTokens, headSize];
    if (allocator !== undefined)
      return this.#session.ort.create("CreateTensorAsOrtValue", allocator, shape, 4, element);
    const buffer = new Uint8Array(heads * this.#capacityTokens * headSize * bytesPerElement(element));
    this.#hostBuffers.push(buffer);
    return this.#session.wrap(buffer, shape, element);
  }
}
