import { widenHalves } from "../../weights/float16.ts";
import { ELEMENT } from "../../weights/onnx-proto.ts";
import type { Pointer } from "./c-api.ts";
import { KvCache } from "./kv-cache.ts";
import type { Stepper } from "./scheduler.ts";
import { bytesPerElement, type Session } from "./session.ts";
import type { Signature, StepInput } from "./signature.ts";

/** Long enough to prefill at full speed, short enough that other runs and a cancellation do not wait long. */
const CHUNK_TOKENS: number = 128;
/** A graph that gives logits for every position gets shorter chunks, so that they fit in this. */
const LOGITS_BUDGET_BYTES: number = 48 * 2 ** 20;

/** Runs single steps of a decoder graph. Every buffer is made once; a step only wraps the part that it uses. */
export class Decoder implements Stepper {
  readonly chunkTokens: number;
  readonly #session: Session;
  readonly #signature: Signature;
  readonly #contextTokens: number;
  readonly #inputs: (StepInput & { readonly words: Int32Array })[];
  readonly #logits: Uint8Array;
  readonly #widened: Float32Array;
  readonly #caches: KvCache[] = [];

  constructor(session: Session, signature: Signature, contextTokens: number) {
    const { vocabulary, element, rows } = signature.logits;
    const rowBytes = vocabulary * bytesPerElement(element);
    this.#session = session;
    this.#signature = signature;
    this.#contextTokens = contextTokens;
    this.chunkTokens =
      rows === "last" ? CHUNK_TOKENS : Math.min(CHUNK_TOKENS, Math.ceil(LOGITS_BUDGET_BYTES / rowBytes));
    this.#logits = new Uint8Array(rowBytes * (rows === "last" ? 1 : this.chunkTokens));
    this.#widened = new Float32Array(vocabulary);
    this.#inputs = signature.inputs.map((input) => {
      const words = new Int32Array(contextTokens * wordsPerElement(input));
      // The mask and the number of rows to keep are ones, and stay so.
      for (let index = 0; index < words.length; index += wordsPerElement(input)) words[index] = 1;
      return { ...input, words };
    });
  }

  step(slot: number, ids: readonly number[], pastTokens: number): Float32Array {
    const { ort, pointer } = this.#session;
    const { binding } = this.#cache(slot);
    const { vocabulary, element } = this.#signature.logits;
    const rows = this.#signature.logits.rows === "last" ? 1 : ids.length;
    const bind = (side: "BindInput" | "BindOutput", name: string, value: Pointer): void => {
      try {
        ort.call(side, binding, name, value);
      } finally {
        ort.release("Value", value); // The binding holds a reference of its own.
      }
    };

    for (const input of this.#inputs) {
      const shape = fill(input, ids, pastTokens);
      bind("BindInput", input.name, this.#session.wrap(input.words, shape, input.element));
    }
    bind("BindOutput", "logits", this.#session.wrap(this.#logits, [1, rows, vocabulary], element));
    ort.call("RunWithBinding", pointer, null, binding);

    const lastRow = (rows - 1) * vocabulary * bytesPerElement(element);
    return element === ELEMENT.float32
      ? new Float32Array(this.#logits.buffer, lastRow, vocabulary)
      : widenHalves(new Uint16Array(this.#logits.buffer, lastRow, vocabulary), this.#widened);
  }

  copyPrefix(from: number, to: number, tokens: number): void {
    this.#cache(to).copyFrom(this.#cache(from), tokens);
  }

  #cache(slot: number): KvCache {
    this.#caches[slot] ??= new KvCache(this.#session, this.#signature.cache, this.#contextTokens);
    return this.#caches[slot];
  }
}

/** Our values fit in 32 bits, so an int64 is its low word followed by a zero. */
const wordsPerElement = (input: StepInput): number => bytesPerElement(input.element) / 4;

/** Writes one step's values into an input's buffer, and returns their shape. */
function fill(input: StepInput & { words: Int32Array }, ids: readonly number[], pastTokens: number): number[] {
  if (input.name === "attention_mask") return [1, pastTokens + ids.length];
  if (input.name === "num_logits_to_keep") return new Array<number>(input.rank).fill(1);
  for (const [index, id] of ids.entries()) {
    input.words[index * wordsPerElement(input)] = input.name === "input_ids" ? id : pastTokens + index;
  }
  return [1, ids.length];
}
