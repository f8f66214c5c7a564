import { getHeapStatistics } from "node:v8";
import { RuntimeError } from "../../errors.ts";

const MB: number = 2 ** 20;
/** A request is parsed, validated, rendered and stored, and each step makes a copy that may be larger than its text. */
const HEAP_PER_BYTE: number = 16;
/** A key's only request is never refused while it is this small, so no other key can shut it out. */
const SMALL_BYTES: number = MB;

/** The bytes of one request: its body, and the stored history that it loads. */
export interface MemoryHold {
  /** Call before the bytes are kept or loaded. Throws if there is no room. */
  add(bytes: number): void;
  /** Keeps the bytes counted until the function that it returns is called, which must be once. */
  keep(): () => void;
}

/** Bounds what all requests in progress hold in memory, and shares that among keys. */
export class BodyMemory {
  readonly #limitMb: number;
  readonly #bytesByKey: Map<string | null, number> = new Map();
  #heldBytes: number = 0;

  /** Null goes by the size of the heap. */
  constructor(limitMb: number | null) {
    this.#limitMb = limitMb ?? Math.floor(getHeapStatistics().heap_size_limit / MB / HEAP_PER_BYTE);
  }

  /** Call `keep` at once. Bytes that are added after the last release are not counted, as nothing would free them. */
  open(key: string | null): MemoryHold {
    let [ownBytes, keepers] = [0, 0];
    return {
      add: (bytes) => {
        if (keepers === 0 || bytes === 0) return;
        this.#checkRoom(key, ownBytes, bytes);
        ownBytes += bytes;
        this.#count(key, bytes);
      },
      keep: () => {
        keepers += 1;
        return () => {
          keepers -= 1;
          if (keepers > 0) return;
          this.#count(key, -ownBytes);
          ownBytes = 0;
        };
      },
    };
  }

  #count(key: string | null, bytes: number): void {
    this.#heldBytes += bytes;
    this.#bytesByKey.set(key, (this.#bytesByKey.get(key) ?? 0) + bytes);
  }

  #checkRoom(key: string | null, ownBytes: number, bytes: number): void {
    // A request that is alone may pass the limit, since a retry could never succeed.
    if (this.#heldBytes === ownBytes) return;
    const keyBytes = this.#bytesByKey.get(key) ?? 0;
    const isKeysOnly = keyBytes === ownBytes;
    if (key !== null && isKeysOnly && ownBytes + bytes <= SMALL_BYTES) return;
    const freeBytes = this.#limitMb * MB - this.#heldBytes - bytes;
    // A key's requests together leave as much free as they take.
    const isOverShare = key !== null && !isKeysOnly && keyBytes + bytes > freeBytes;
    if (freeBytes >= 0 && !isOverShare) return;
    const problem =
      freeBytes < 0
        ? `The requests in progress have ${this.#limitMb} MB of bodies and stored history, which is limits.bodiesMb.`
        : `This key's requests in progress have their share of the ${this.#limitMb} MB for bodies and stored history, which is limits.bodiesMb.`;
    throw new RuntimeError({ code: "unavailable", problem, remedy: "Try again shortly.", retryAfterSeconds: 1 });
  }
}
