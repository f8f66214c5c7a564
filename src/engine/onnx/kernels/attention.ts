/** Packed attention by our own kernel. A step's slices are written to tables beforehand, so it never calls back. */
import { product } from "../../../weights/convert/safetensors.ts";
import { ELEMENT, type OnnxGraph, type OnnxNode } from "../../../weights/onnx-proto.ts";
import { addressOf, Ort } from "../c-api.ts";
import type { PackedAttention } from "../packed/attention.ts";
import { HostSlots } from "../packed/host/host-slots.ts";
import type { Attend, AttentionLayer } from "../packed/pack-graph.ts";
import type { PoolShape } from "../packed/pool-shape.ts";
import { ATTENTION } from "../plain/attention-inputs.ts";
import type { Session } from "../session.ts";
import type { Signature } from "../signature.ts";
import type { Feed } from "../step-buffers.ts";
import type { Slice } from "../stepper.ts";
import type { KernelOperator } from "./operator.ts";
import { SLICE_WORDS } from "./structs.ts";

/** The kernel works on whole vectors, and keeps a chunk of the cache on a thread's stack. */
const HEAD_SIZE = { step: 32, most: 256 } as const;

/**
 * Whether the kernel can stand in for every layer's attention. It trusts the sizes of its inputs, so they are checked
 * here. An unquantised graph keeps onnxruntime's attention, and with it a cache as exact as its weights.
 */
export function attendsInKernel({ nodes, initializers }: OnnxGraph, signature: Signature): boolean {
  const floats = initializers.filter(({ type }) => type === ELEMENT.float32);
  const shapes = new Map(floats.map(({ name, dims }) => [name, dims]));

  function fits({ inputs, attributes }: OnnxNode): boolean {
    const number = (name: string): number => {
      const attribute = attributes.find((it) => it.name === name);
      return attribute?.i || attribute?.f || 0;
    };
    const cache = signature.cache.find(({ past }) => past === inputs[ATTENTION.pastKey]);
    if (cache?.element !== ELEMENT.float32) return false;
    const { headSize } = cache;
    const heads = number("num_heads");
    const isWholeTable = (position: number): boolean => {
      const [rows = 0, columns] = shapes.get(inputs[position] ?? "") ?? [];
      return rows >= signature.maxPositions && columns === headSize / 2;
    };
    const sinks = inputs[ATTENTION.sinks];
    return [
      headSize % HEAD_SIZE.step === 0 && headSize <= HEAD_SIZE.most,
      heads > 0 && heads % cache.heads === 0,
      number("do_rotary") === 1 && number("rotary_interleaved") === 0 && number("softcap") === 0,
      isWholeTable(ATTENTION.cosines) && isWholeTable(ATTENTION.sines),
      !sinks || product(shapes.get(sinks) ?? [0]) === heads,
    ].every(Boolean);
  }
  return signature.isQuantised && nodes.filter(({ op }) => op === "GroupQueryAttention").every(fits);
}

export class KernelAttention extends HostSlots implements PackedAttention {
  /** Of its inputs and its result. Only the cache is in float16. */
  static readonly ELEMENT: number = ELEMENT.float32;
  readonly #operator: KernelOperator;
  readonly #shape: PoolShape;
  readonly #maxPositions: number;
  /** Each layer's `table` is its `Attention.slices`. */
  readonly #layers: { readonly layer: AttentionLayer; readonly table: BigUint64Array }[] = [];

  constructor(operator: KernelOperator, shape: PoolShape, { maxPositions }: Signature) {
    super();
    this.#operator = operator;
    this.#shape = shape;
    this.#maxPositions = maxPositions;
  }

  readonly attend: Attend = (editor, { packed, cosines, sines, sinks }, layer) => {
    const { heads, cacheHeads, headSize, windowTokens, attributes } = layer;
    const table = new BigUint64Array(new ArrayBuffer(8 * SLICE_WORDS * this.#shape.slots));
    this.#layers.push({ layer, table });
    const scale = attributes.find(({ name }) => name === "scale")?.f || 1 / Math.sqrt(headSize);
    const call = {
      kernel: "run_attention",
      settings: { heads, cacheHeads, headSize, window: windowTokens, scale, slices: addressOf(table) },
      inputs: [packed, cosines, sines, sinks].filter(Boolean),
      inputWidth: (heads + 2 * cacheHeads) * headSize,
      outputWidth: heads * headSize,
    } as const;
    const result = editor.newName();
    editor.graph.nodes.push(this.#operator.makeNode(call, result));
    return result;
  };

  /** Once the session has loaded. */
  allocate(session: Session): void {
    const layers = this.#layers.map(({ layer }) => layer);
    this.createSlots(new Ort(), session, layers, this.#shape);
  }

  begin(slices: readonly Slice[]): Feed[] {
    for (const [index, slice] of slices.entries()) {
      // The kernel would read past the end of the rotary tables.
      if (slice.pastTokens + slice.ids.length > this.#maxPositions)
        throw new Error(`A step goes past the model's ${this.#maxPositions} positions.`);
      const slot = this.slotAt(slice.slot);
      slot.extend(slice);
      for (const { layer, table } of this.#layers) {
        const { cache, droppedTokens } = slot.cacheFor(layer);
        const sizes = [slice.ids.length, slice.pastTokens, droppedTokens, cache.capacityTokens].map(BigInt);
        table.set([...sizes, ...layer.cache.map((tensor) => cache.address(tensor))], index * SLICE_WORDS);
      }
    }
    return [];
  }

  /** Gives the cache's memory back. */
  close(): void {
    this.emptySlots();
  }
}
