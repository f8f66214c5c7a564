import { ELEMENT } from "../../weights/onnx-proto.ts";
import type { Logits } from "./sampling/logits.ts";
import { bytesPerElement, type HostTensor } from "./session.ts";
import type { Signature, StepInput } from "./signature.ts";

/** One of a step's input tensors, on the host. */
export interface Feed extends HostTensor {
  readonly data: Int32Array;
  /** The provider reads it on the host, even under capture. */
  readonly staysOnHost?: boolean;
}

/** The host's side of one of a step's inputs. It is made once, and a step writes only what changes. */
export class InputBuffer {
  readonly name: StepInput["name"];
  readonly element: number;
  /** Our values fit in 32 bits, so an int64 is its low word followed by a zero. */
  readonly words: Int32Array;
  readonly #stride: number;
  readonly #rank: number;
  /** The mask is ones up to here, and zeros beyond. */
  #maskedTokens: number = 0;

  constructor({ name, element, rank }: StepInput, capacityTokens: number) {
    this.name = name;
    this.element = element;
    this.#rank = rank;
    this.#stride = bytesPerElement(element) / 4;
    this.words = new Int32Array(capacityTokens * this.#stride);
  }

  /** Returns the shape of what it wrote. */
  write(ids: readonly number[], pastTokens: number): number[] {
    const totalTokens = pastTokens + ids.length;
    if (this.name === "num_logits_to_keep") {
      this.words[0] = 1;
      return new Array<number>(this.#rank).fill(1);
    }
    if (this.name === "attention_mask") {
      this.words.fill(0, totalTokens * this.#stride, this.#maskedTokens * this.#stride);
      for (let index = this.#maskedTokens; index < totalTokens; index += 1) this.words[index * this.#stride] = 1;
      this.#maskedTokens = totalTokens;
      return [1, totalTokens];
    }
    for (const [index, id] of ids.entries())
      this.words[index * this.#stride] = this.name === "input_ids" ? id : pastTokens + index;
    return [1, ids.length];
  }
}

export const logitsBuffer = ({ logits }: Signature, rows: number): Logits =>
  new (logits.element === ELEMENT.float16 ? Uint16Array : Float32Array)(rows * logits.vocabulary);

export const tensorBytes = (shape: readonly number[], element: number): number =>
  shape.reduce((bytes, size) => bytes * size, bytesPerElement(element));
