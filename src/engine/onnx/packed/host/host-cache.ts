/** One slot's keys and values on the CPU. They take memory as the sequence grows, and give it back as it shrinks. */
import { addressOf, type Ort, type Pointer } from "../../c-api.ts";
import { cacheBytesPerToken } from "../../plain/kv-cache.ts";
import type { Session } from "../../session.ts";
import type { CacheTensor } from "../../signature.ts";

/** Room after the sequence, for the rows that folding appends. */
const FOLDED_ROWS: number = 192;
/** Resizing moves every head but the first, which costs about as much as one step's reading of them. */
const GROWTH_TOKENS: number = 256;
/** The most by which a cache exceeds its sequence. */
export const HOST_PADDING_TOKENS: number = FOLDED_ROWS + GROWTH_TOKENS;

const capacityFor = (tokens: number): number =>
  tokens === 0 ? 0 : GROWTH_TOKENS * Math.ceil((tokens + FOLDED_ROWS) / GROWTH_TOKENS);

export interface CacheMemory {
  readonly value: Pointer;
  readonly bytes: Uint8Array;
}

interface Stored {
  readonly tensor: CacheTensor;
  /** It only reserves addresses for the longest sequence. Pages come and go at once, with no garbage collection. */
  readonly buffer: ArrayBuffer;
  /** The size of one position of one head. */
  readonly rowBytes: number;
  wrapped?: CacheMemory;
  address?: Pointer;
}

/** Tensors of one length, each `[1, heads, capacityTokens, headSize]`. */
export class HostCache {
  capacityTokens: number = 0;
  readonly #ort: Ort;
  readonly #session: Session;
  readonly #stored: ReadonlyMap<CacheTensor, Stored>;

  constructor(ort: Ort, session: Session, tensors: readonly CacheTensor[], maxTokens: number) {
    this.#ort = ort;
    this.#session = session;
    this.#stored = new Map(
      tensors.map((tensor) => {
        const bytesPerToken = cacheBytesPerToken([tensor]);
        const buffer = new ArrayBuffer(0, { maxByteLength: capacityFor(maxTokens) * bytesPerToken });
        return [tensor, { tensor, buffer, rowBytes: bytesPerToken / tensor.heads }];
      }),
    );
  }

  /** Valid until the cache is resized. */
  memory(tensor: CacheTensor): CacheMemory {
    const stored = this.#stored.get(tensor) as Stored;
    if (stored.wrapped === undefined) {
      const bytes = new Uint8Array(stored.buffer, 0, stored.buffer.byteLength);
      const shape = [1, tensor.heads, this.capacityTokens, tensor.headSize];
      stored.wrapped = { value: this.#session.wrap(bytes, shape, tensor.element), bytes };
    }
    return stored.wrapped;
  }

  /** The address never changes. The cache must not be empty at the first call. */
  address(tensor: CacheTensor): Pointer {
    const stored = this.#stored.get(tensor) as Stored;
    stored.address ??= addressOf(new Uint8Array(stored.buffer, 0, 1));
    return stored.address;
  }

  /** Keeps the contents of the first `tokens` positions. */
  resize(tokens: number): void {
    const [before, after] = [this.capacityTokens, capacityFor(tokens)];
    if (after === before) return;
    for (const stored of this.#stored.values()) {
      const { tensor, buffer, rowBytes, wrapped } = stored;
      if (wrapped !== undefined) this.#ort.release("Value", wrapped.value);
      stored.wrapped = undefined;
      buffer.resize(tensor.heads * Math.max(before, after) * rowBytes);
      const bytes = new Uint8Array(buffer);
      // The order ensures that no head overwrites one that has not moved yet.
      for (let moved = 1; moved < tensor.heads; moved += 1) {
        const head = after > before ? tensor.heads - moved : moved;
        const start = head * before * rowBytes;
        bytes.copyWithin(head * after * rowBytes, start, start + Math.min(before, after) * rowBytes);
      }
      buffer.resize(tensor.heads * after * rowBytes);
    }
    this.capacityTokens = after;
  }

  /** `source` may be this cache. */
  copyRows(source: HostCache, from: number, to: number, tokens: number): void {
    for (const { tensor, buffer, rowBytes } of this.#stored.values()) {
      const origin = (source.#stored.get(tensor) as Stored).buffer;
      const bytes = new Uint8Array(buffer);
      for (let head = 0; head < tensor.heads; head += 1) {
        const rows = new Uint8Array(origin, (head * source.capacityTokens + from) * rowBytes, tokens * rowBytes);
        bytes.set(rows, (head * this.capacityTokens + to) * rowBytes);
      }
    }
  }
}
