/**
 * Packed attention on the CPU. onnxruntime has none there, so each layer's node calls back to us, and we run its
 * GroupQueryAttention once for each sequence of the step, on that sequence's rows and cache.
 */
import { tensorValue } from "../../../../weights/convert/graph-builder.ts";
import { ELEMENT } from "../../../../weights/onnx-proto.ts";
import { memoryAt, Ort, type Pointer } from "../../c-api.ts";
import { CustomOperator } from "../../custom-operator.ts";
import { bytesPerElement, type Session } from "../../session.ts";
import type { Feed } from "../../step-buffers.ts";
import type { Slice } from "../../stepper.ts";
import type { PackedAttention } from "../attention.ts";
import { type Rows, wordsPerHead } from "../folding.ts";
import { integer } from "../graph-editor.ts";
import type { Attend, AttentionLayer } from "../pack-graph.ts";
import type { PoolShape } from "../pool-shape.ts";
import { type CallParts, HostCall, type LayerTensors } from "./host-call.ts";
import { createKernels } from "./host-kernels.ts";
import { splitSlice } from "./host-pieces.ts";
import { HostSlots } from "./host-slots.ts";

const DOMAIN: string = "harmony-runtime";
const NAME: string = "PackedAttention";

export const attendOnHost: Attend = (editor, { packed, cosines, sines, sinks }, layer, index) => {
  if (index === 0) editor.model.opsets.push({ domain: DOMAIN, version: 1 });
  const result = editor.add(`${DOMAIN}:${NAME}`, [packed, cosines, sines, sinks], [integer("layer", index)]);
  editor.graph.inner.push(tensorValue(result, layer.cache[0].element, [1, "tokens", layer.heads * layer.headSize]));
  return result;
};

const shapeKey = ({ cache, ...shape }: AttentionLayer): string => JSON.stringify(shape);

export class HostAttention extends HostSlots implements PackedAttention {
  readonly operator: CustomOperator;
  readonly #ort: Ort = new Ort();
  readonly #layers: readonly AttentionLayer[];
  readonly #shape: PoolShape;
  readonly #kernels: Pointer[] = [];
  readonly #scratch: Map<string, ArrayBuffer> = new Map();
  /** The layers of a step mostly get the same few addresses, and a view of native memory is costly to make. */
  readonly #views: Map<Pointer, Uint32Array> = new Map();
  /** The current step's calls, by layer shape. */
  readonly #calls: Map<string, HostCall[]> = new Map();
  #parts: CallParts | undefined;
  #slices: readonly Slice[] = [];

  constructor(layers: readonly AttentionLayer[], element: number, shape: PoolShape) {
    super();
    this.#layers = layers;
    this.#shape = shape;
    const computes: ((context: Pointer) => void)[] = [];
    this.operator = new CustomOperator({
      domain: DOMAIN,
      name: NAME,
      inputs: 4,
      inputElement: element,
      outputElement: element,
      // A kernel's id is its position in `computes`, counted from 1.
      createKernel: (info) => computes.push(this.#prepare(info)),
      compute: (kernel, context) => computes[kernel - 1]?.(context),
    });
  }

  /** Call once the session has loaded with `operator` registered. */
  allocate(session: Session): void {
    const { contextTokens } = this.#shape;
    for (const kernel of this.#kernels.splice(0)) session.own("Op", kernel);
    this.createSlots(this.#ort, session, this.#layers, this.#shape);
    const scratch = (name: string, bytes: number): ArrayBuffer => {
      const known = this.#scratch.get(name);
      if (known !== undefined && known.byteLength >= bytes) return known;
      this.#scratch.set(name, new ArrayBuffer(4 * Math.ceil(bytes / 2)));
      return scratch(name, bytes);
    };
    this.#parts = { ort: this.#ort, session, contextTokens, scratch };
  }

  begin(slices: readonly Slice[]): Feed[] {
    this.#endCalls();
    this.#slices = slices;
    for (const slice of slices) this.slotAt(slice.slot).extend(slice);
    return [];
  }

  /** Call only after the session has closed. */
  close(): void {
    this.#endCalls();
    for (const kernel of this.#kernels.splice(0)) this.#ort.release("Op", kernel);
    this.emptySlots();
    this.operator.close();
  }

  #endCalls(): void {
    for (const calls of this.#calls.values()) for (const call of calls) call.close();
    this.#calls.clear();
    this.#views.clear();
  }

  #prepare(info: Pointer): (context: Pointer) => void {
    const found = new BigInt64Array(1);
    this.#ort.call("KernelInfoGetAttribute_int64", info, "layer", found);
    const index = Number(found[0]);
    const layer = this.#layers[index] as AttentionLayer;
    const kernels = createKernels(this.#ort, info, layer);
    const shape = shapeKey(layer);
    this.#kernels.push(kernels.plain, kernels.folded);
    return (context) => {
      if (!this.#calls.has(shape)) {
        const tables = [1, 2].map((at) => this.#input(context, at));
        const pieces = this.#slices.flatMap((slice) =>
          splitSlice(slice, layer, this.slotAt(slice.slot).cacheFor(layer)),
        );
        this.#calls.set(
          shape,
          pieces.map((piece) => new HostCall(this.#parts as CallParts, layer, piece, tables)),
        );
      }
      this.#attend(index, this.#calls.get(shape) as HostCall[], context, kernels);
    };
  }

  #attend(index: number, calls: readonly HostCall[], context: Pointer, kernels: LayerTensors["kernels"]): void {
    const layer = this.#layers[index] as AttentionLayer;
    const { heads, cacheHeads, headSize } = layer;
    const tokens = this.#slices.reduce((sum, { ids }) => sum + ids.length, 0);
    const output = this.#ort.create("KernelContext_GetOutput", context, 0, [1, tokens, heads * headSize], 3);
    const packed = this.#viewWords(this.#input(context, 0), tokens * (heads + 2 * cacheHeads) * wordsPerHead(layer));
    const result = this.#viewWords(output, tokens * heads * wordsPerHead(layer));
    const sinks = layer.hasSinks ? this.#readSinks(context, layer) : undefined;
    let first = 0;
    for (const call of calls) {
      call.run({
        context,
        kernels,
        sinks,
        packed: { words: packed.words, address: packed.address, first },
        result: { words: result.words, address: result.address, first },
        tensors: layer.cache,
      });
      first += call.tokens;
    }
  }

  /** Returns 0 for an input that the node lacks. */
  #input(context: Pointer, position: number): Pointer {
    return this.#ort.create("KernelContext_GetInput", context, position) ?? 0n;
  }

  #readSinks(context: Pointer, { heads, cache: [{ element }] }: AttentionLayer): LayerTensors["sinks"] {
    const value = this.#input(context, 3);
    const buffer = memoryAt(this.#ort.create("GetTensorMutableData", value), heads * bytesPerElement(element));
    return { value, floats: element === ELEMENT.float16 ? new Uint16Array(buffer) : new Float32Array(buffer) };
  }

  #viewWords(value: Pointer, length: number): Omit<Rows, "first"> {
    const address = this.#ort.create("GetTensorMutableData", value);
    const known = this.#views.get(address);
    const words = known?.length === length ? known : new Uint32Array(memoryAt(address, 4 * length));
    this.#views.set(address, words);
    return { words, address };
  }
}
