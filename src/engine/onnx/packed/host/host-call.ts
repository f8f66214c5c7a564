import { ELEMENT } from "../../../../weights/onnx-proto.ts";
import { addressOf, type Ort, type Pointer } from "../../c-api.ts";
import { ATTENTION } from "../../plain/attention-inputs.ts";
import { bytesPerElement, type Session } from "../../session.ts";
import type { CacheTensor } from "../../signature.ts";
import { type Floats, fold, groupSize, type Rows, unfold, type View, wordsPerHead, writeBias } from "../folding.ts";
import type { AttentionLayer } from "../pack-graph.ts";
import type { HostCache } from "./host-cache.ts";
import { INPUTS, OUTPUTS } from "./host-kernels.ts";
import type { SlicePiece } from "./host-pieces.ts";

/** With more tokens than this, the cache is read efficiently anyway, and folding's extra rows cost time. */
const MAX_FOLDED_TOKENS: number = 24;

/** What differs between the layers that share a call. */
export interface LayerTensors {
  readonly context: Pointer;
  readonly kernels: { readonly plain: Pointer; readonly folded: Pointer };
  readonly packed: Rows;
  readonly result: Rows;
  readonly tensors: readonly CacheTensor[];
  readonly sinks: { readonly value: Pointer; readonly floats: Floats } | undefined;
}

export interface CallParts {
  readonly ort: Ort;
  readonly session: Session;
  readonly contextTokens: number;
  /** Shared by all of a step's calls. The same name gives the same memory, if it is enough. */
  scratch(name: "packed" | "result" | "bias", bytes: number): ArrayBuffer;
}

/** One piece's attention, for all the layers of one shape. Its tensors are made once a step, and not once a layer. */
export class HostCall {
  readonly tokens: number;
  readonly #parts: CallParts;
  readonly #cache: HostCache;
  readonly #layer: AttentionLayer;
  readonly #view: View;
  /** Cached positions that are behind the sliding window. The operator gets a cache that starts after them. */
  readonly #skippedTokens: number;
  /** Each layer has sinks of its own. Without them one bias serves all layers, if there is memory to keep it. */
  readonly #keepsBias: boolean;
  readonly #inputs: BigUint64Array = new BigUint64Array(INPUTS);
  readonly #outputs: BigUint64Array = new BigUint64Array(OUTPUTS);
  readonly #folded: { packed: Uint32Array; result: Uint32Array; bias: Floats } | undefined;
  /** Each tensor with its memory, which must outlive it. */
  readonly #owned: [Pointer, ArrayBufferView][] = [];

  constructor(parts: CallParts, layer: AttentionLayer, piece: SlicePiece, rotaryTables: readonly Pointer[]) {
    const { cacheHeads, headSize, windowTokens, hasSinks, attributes } = layer;
    const { tokens, pastTokens, cache, droppedTokens, isWholeSlice } = piece;
    const isFolded =
      tokens <= MAX_FOLDED_TOKENS &&
      pastTokens > 0 &&
      groupSize(layer) > 1 &&
      pastTokens + groupSize(layer) * tokens <= Math.min(droppedTokens + cache.capacityTokens, parts.contextTokens) &&
      attributes.every(({ name, f }) => name !== "softcap" || !f);
    const rows = isFolded ? groupSize(layer) * tokens : tokens;
    this.tokens = tokens;
    this.#parts = parts;
    this.#cache = cache;
    this.#layer = layer;
    this.#view = { tokens, pastTokens: windowTokens === 0 ? pastTokens : Math.min(pastTokens, windowTokens) };
    this.#skippedTokens = pastTokens - this.#view.pastTokens - droppedTokens;
    this.#keepsBias = !hasSinks && isWholeSlice;

    const total = this.#view.pastTokens + rows;
    const positions = new BigInt64Array(rows).map((_, row) => BigInt(pastTokens + (row % tokens)));
    this.#inputs[ATTENTION.lastPosition] = this.#wrap(Int32Array.of(total - 1), [1], ELEMENT.int32);
    this.#inputs[ATTENTION.total] = this.#wrap(Int32Array.of(total), [], ELEMENT.int32);
    this.#inputs[ATTENTION.positions] = this.#wrap(positions, [1, rows], ELEMENT.int64);
    this.#inputs.set(rotaryTables, ATTENTION.cosines);
    if (!isFolded) return;

    const { element } = layer.cache[0];
    const [width, biasHeads, bytes] = [cacheHeads * headSize, hasSinks ? cacheHeads : 1, bytesPerElement(element)];
    const biasBytes = biasHeads * rows * total * bytes;
    const buffer = this.#keepsBias ? new ArrayBuffer(biasBytes) : parts.scratch("bias", biasBytes);
    this.#folded = {
      packed: new Uint32Array(parts.scratch("packed", rows * 3 * width * bytes)),
      result: new Uint32Array(parts.scratch("result", rows * width * bytes)),
      bias: element === ELEMENT.float16 ? new Uint16Array(buffer) : new Float32Array(buffer),
    };
    if (this.#keepsBias) writeBias(layer, this.#view, undefined, this.#folded.bias);
    this.#inputs[ATTENTION.query] = this.#wrap(this.#folded.packed, [1, rows, 3 * width], element);
    this.#inputs[ATTENTION.bias] = this.#wrap(this.#folded.bias, [1, biasHeads, rows, total], element);
    this.#outputs[0] = this.#wrap(this.#folded.result, [1, rows, width], element);
  }

  run({ context, kernels, packed, result, tensors, sinks }: LayerTensors): void {
    const [layer, folded, inputs, outputs] = [this.#layer, this.#folded, this.#inputs, this.#outputs];
    const { tokens } = this.#view;
    for (const [index, tensor] of tensors.entries())
      inputs[ATTENTION.pastKey + index] = outputs[1 + index] = this.#inView(tensor);
    if (folded === undefined) {
      inputs[ATTENTION.query] = this.#ownRows(packed, layer.heads + 2 * layer.cacheHeads);
      inputs[ATTENTION.sinks] = sinks?.value ?? 0n;
      outputs[0] = this.#ownRows(result, layer.heads);
    } else {
      fold(layer, tokens, packed, folded.packed);
      if (!this.#keepsBias) writeBias(layer, this.#view, sinks?.floats, folded.bias);
    }
    const kernel = folded === undefined ? kernels.plain : kernels.folded;
    this.#parts.ort.call("InvokeOp", context, kernel, inputs, INPUTS, outputs, OUTPUTS);
    if (folded !== undefined) unfold(layer, tokens, folded.result, result);
  }

  close(): void {
    for (const [value] of this.#owned.splice(0)) this.#parts.ort.release("Value", value);
  }

  /** The cache tensor, offset by the skipped tokens. Its last head overruns the buffer, but that part is never used. */
  #inView(tensor: CacheTensor): Pointer {
    const { value, bytes } = this.#cache.memory(tensor);
    if (this.#skippedTokens === 0) return value;
    const { heads, headSize, element } = tensor;
    const address = addressOf(bytes) + BigInt(this.#skippedTokens * headSize * bytesPerElement(element));
    const moved = this.#parts.session.wrapAt(
      address,
      bytes.length,
      [1, heads, this.#cache.capacityTokens, headSize],
      element,
    );
    this.#owned.push([moved, bytes]);
    return moved;
  }

  #ownRows({ words, address, first }: Rows, heads: number): Pointer {
    const { headSize, cache } = this.#layer;
    const rowBytes = 4 * heads * wordsPerHead(this.#layer);
    const { tokens } = this.#view;
    const value = this.#parts.session.wrapAt(
      address + BigInt(first * rowBytes),
      tokens * rowBytes,
      [1, tokens, heads * headSize],
      cache[0].element,
    );
    this.#owned.push([value, words]);
    return value;
  }

  #wrap(data: ArrayBufferView, shape: readonly number[], element: number): Pointer {
    const value = this.#parts.session.wrap(data, shape, element);
    this.#owned.push([value, data]);
    return value;
  }
}
