import { createHash } from "node:crypto";
import type { DeviceKind } from "../../../../weights/choose-export.ts";
import { GraphBuilder, tensorValue } from "../../../../weights/convert/graph-builder.ts";
import { product } from "../../../../weights/convert/safetensors.ts";
import { narrowFloats, widenHalves } from "../../../../weights/float16.ts";
import { ELEMENT } from "../../../../weights/onnx-proto.ts";
import type { HostTensor } from "../../session.ts";

export interface CaseStep {
  readonly tokens: number;
  readonly pastTokens: number;
}

/** Providers have other kernels for a prefill, for one token, and for a few. The prefill is longer than gpt-oss's window. */
export const STEPS: readonly CaseStep[] = [
  { tokens: 136, pastTokens: 0 },
  { tokens: 1, pastTokens: 136 },
  { tokens: 3, pastTokens: 137 },
];
export const TOTAL_TOKENS: number = 140;

/** One operator, in one of the forms that gpt-oss uses. */
export interface Case {
  readonly name: string;
  /** gpt-oss uses it on a GPU only in float16. */
  readonly isFloat16Only?: boolean;
  /** Of the output, which is `[1, tokens, width]`. */
  readonly width: number;
  /** Adds the nodes, and returns the output's name. */
  build(graph: CaseGraph): string;
}

export interface CaseCache {
  readonly past: string;
  readonly present: string;
  readonly shape: readonly number[];
}

type Values = Pick<HostTensor, "shape" | "data">;

const randomBytes = (seed: string, count: number): Uint8Array =>
  createHash("shake128", { outputLength: count }).update(seed).digest();

/** A case's graph for one device, and its inputs. Random values depend on their names alone, so all devices get the same. */
export class CaseGraph extends GraphBuilder {
  readonly device: DeviceKind;
  readonly float: number;
  readonly caches: CaseCache[] = [];
  readonly #inputs: ((step: CaseStep) => HostTensor)[] = [];

  constructor(device: DeviceKind, float: number) {
    super();
    this.device = device;
    this.float = float;
  }

  /** A GPU may round activations to 8 bits, as the converter allows. The CPU is the reference, and may not. */
  get accuracyLevel(): number {
    return this.device === "cpu" ? 1 : 4;
  }

  inputsAt(step: CaseStep): HostTensor[] {
    return this.#inputs.map((input) => input(step));
  }

  /** In the graph's element type, and rounded to float16 in either. */
  asFloats(values: Float32Array): Float32Array | Uint16Array {
    const halves = narrowFloats(values) as Uint16Array;
    return this.float === ELEMENT.float16 ? halves : widenHalves(halves);
  }

  input(name: string, element: number, valuesAt: (step: CaseStep) => Values): string {
    const [first = [], ...later] = STEPS.map((step) => valuesAt(step).shape);
    const dims = first.map((size, axis) => (later.every((shape) => shape[axis] === size) ? size : "tokens"));
    this.graph.inputs.push(tensorValue(name, element, dims));
    this.#inputs.push((step) => ({ name, element, ...valuesAt(step) }));
    return name;
  }

  /** `[1, tokens, width]`, evenly spread between `-size` and `size`. */
  activations(name: string, width: number, size: number = 1): string {
    return this.input(name, this.float, ({ tokens, pastTokens }) => ({
      shape: [1, tokens, width],
      data: this.#randomFloats(`${name} ${pastTokens}`, tokens * width, size),
    }));
  }

  weights(name: string, dims: readonly number[], size: number): string {
    return this.constant(this.float, dims, this.#randomFloats(name, product(dims), size));
  }

  bytes(name: string, dims: readonly number[]): string {
    return this.constant(ELEMENT.uint8, dims, randomBytes(name, product(dims)));
  }

  sizes(...values: number[]): string {
    return this.constant(ELEMENT.int64, [values.length], BigInt64Array.from(values, BigInt));
  }

  /** A tensor on the device that is updated in place, and lasts from step to step. */
  cache(name: string, shape: readonly number[]): CaseCache {
    const cache = { past: `past.${name}`, present: `present.${name}`, shape };
    this.graph.inputs.push(tensorValue(cache.past, this.float, shape));
    this.graph.outputs.push(tensorValue(cache.present, this.float, shape));
    this.caches.push(cache);
    return cache;
  }

  #randomFloats(seed: string, count: number, size: number): Float32Array | Uint16Array {
    return this.asFloats(Float32Array.from(randomBytes(seed, count), (byte) => (size * (byte - 127.5)) / 127.5));
  }
}
