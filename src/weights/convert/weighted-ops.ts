import { notMxfp4 } from "../errors.ts";
import { ELEMENT } from "../onnx-proto.ts";
import type { Experts } from "./architecture.ts";
import type { GraphWriter } from "./graph-writer.ts";
import { EMBEDDING_OP, EXPERTS_OP, IN_PLACE_DOMAIN } from "./in-place.ts";
import { type QuantisedRegions, storeColumns, storeQuantised, storeRows } from "./layouts.ts";
import type { Matrix } from "./matrix.ts";
import type { Bits, Recipe } from "./recipe.ts";

export interface Linear {
  readonly matrix: Matrix;
  readonly bias?: Matrix | undefined;
}

type ExpertParts = Readonly<Record<"router" | "up" | "down", Linear>>;

/** The largest block up to `wanted` that divides every one of the widths. */
const blockFor = (wanted: number, ...widths: number[]): number =>
  widths.every((width) => width % wanted === 0) ? wanted : blockFor(wanted / 2, ...widths);

/** The operators that read large weights, each in the form that the recipe asks for. */
export class WeightedOps {
  readonly #writer: GraphWriter;
  readonly #recipe: Recipe;
  /** So that a head tied to the embeddings finds their bytes. */
  readonly #stored: Map<Matrix, QuantisedRegions> = new Map();

  constructor(writer: GraphWriter, recipe: Recipe) {
    this.#writer = writer;
    this.#recipe = recipe;
  }

  floats(name: string, matrix: Matrix, dims: readonly number[] = [matrix.rows * matrix.columns]): string {
    const { float } = this.#recipe;
    return this.#writer.weight(name, float, dims, storeRows(this.#writer, float, matrix));
  }

  embed(name: string, ids: string, table: Matrix): string {
    const { embeddingBits: bits } = this.#recipe;
    const { rows, columns, stored } = table;
    if (this.#recipe.readsInPlace && stored?.values.dtype === "BF16") {
      const inPlace = this.#writer.weightInPlace(stored.values, ELEMENT.bfloat16);
      return this.#writer.node(`${IN_PLACE_DOMAIN}:${EMBEDDING_OP}`, [ids, inPlace]);
    }
    if (bits === "float") return this.#writer.node("Gather", [this.floats(name, table, [rows, columns]), ids]);
    const block_size = blockFor(this.#recipe.blockSize, columns);
    const [levels, scales] = this.#quantised(name, table, bits, block_size, [rows]);
    const attributes = { bits, block_size, gather_axis: 0, quantize_axis: 1 };
    return this.#writer.node("com.microsoft:GatherBlockQuantized", [levels, ids, scales], attributes);
  }

  /** The result takes the name `name`. */
  project(name: string, input: string, { matrix, bias }: Linear, bits: Bits = this.#recipe.bits): string {
    const [writer, { float, accuracyLevel }] = [this.#writer, this.#recipe];
    const { rows, columns } = matrix;
    const added = bias && this.floats(`${name}.bias`, bias);
    if (bits === "float") {
      const inputs = [
        input,
        writer.weight(`${name}.weight`, float, [columns, rows], storeColumns(writer, float, matrix)),
      ];
      if (added === undefined) return writer.node("MatMul", inputs, {}, [name]);
      return writer.node("Add", [writer.node("MatMul", inputs), added], {}, [name]);
    }
    const block_size = blockFor(this.#recipe.blockSize, columns);
    const levelDims = [rows, columns / block_size, (block_size * bits) / 8];
    return writer.node(
      "com.microsoft:MatMulNBits",
      [input, ...this.#quantised(name, matrix, bits, block_size, [rows], levelDims), ...(added ? ["", "", added] : [])],
      { K: columns, N: rows, bits, block_size, accuracy_level: accuracyLevel },
      [name],
    );
  }

  /** gpt-oss's experts. The rows of `up` alternate between gate and value. */
  mix(name: string, input: string, experts: Experts, parts: ExpertParts): string {
    if (this.#recipe.readsInPlace) return this.#mixInPlace(name, input, experts, parts);
    const [writer, { expertBits: bits, accuracyLevel }] = [this.#writer, this.#recipe];
    const { router, up, down } = parts;
    const hidden = router.matrix.columns;
    // The router is never quantised: it is tiny, and a small error in it changes which experts run.
    const tokens = writer.node("Reshape", [
      input,
      writer.constant(ELEMENT.int64, [2], BigInt64Array.of(-1n, BigInt(hidden))),
    ]);
    const routing = [
      this.floats(`${name}.router.weight`, router.matrix, [experts.count, hidden]),
      ...(router.bias ? [this.floats(`${name}.router.bias`, router.bias)] : []),
    ];
    const scores = writer.node("Gemm", [tokens, ...routing], { transB: 1 });

    const fitting = blockFor(this.#recipe.expertBlockSize, hidden, down.matrix.columns);
    // onnxruntime 1.31's WebGPU prefill gives wrong results for 8-bit experts in blocks of 32, at widths like gpt-oss's.
    const block_size = bits === 8 && fitting === 32 ? 16 : fitting;
    const weights = Object.entries({ up, down }).flatMap(([part, { matrix, bias }]) => {
      const [at, dims] = [`${name}.${part}`, [experts.count, matrix.rows / experts.count]];
      const stored =
        bits === "float"
          ? [this.floats(`${at}.weight`, matrix, [...dims, matrix.columns])]
          : this.#quantised(at, matrix, bits, block_size, dims);
      return [...stored, bias ? this.floats(`${at}.bias`, bias, dims) : ""];
    });
    const attributes = {
      k: experts.active,
      normalize_routing_weights: 1,
      activation_type: "swiglu",
      activation_alpha: { float: experts.alpha },
      activation_beta: { float: 1 },
      swiglu_fusion: 1,
      swiglu_limit: { float: experts.limit },
    };
    if (bits === "float") return writer.node("com.microsoft:MoE", [input, scores, ...weights], attributes);
    return writer.node("com.microsoft:QMoE", [input, scores, ...weights], {
      ...attributes,
      expert_weight_bits: bits,
      block_size,
      accuracy_level: accuracyLevel,
      // CUDA would otherwise take the levels to be in a layout of its own.
      weights_prepacked: 0,
    });
  }

  #mixInPlace(name: string, input: string, experts: Experts, { router, up, down }: ExpertParts): string {
    const writer = this.#writer;
    const storeBias = (part: string, { bias }: Linear): string => this.floats(`${name}.${part}.bias`, bias as Matrix);
    const weights = Object.entries({ up, down }).flatMap(([part, linear]) => {
      const { stored } = linear.matrix;
      if (stored?.scales === undefined) throw notMxfp4();
      return [
        writer.weightInPlace(stored.values, ELEMENT.uint8),
        writer.weightInPlace(stored.scales, ELEMENT.uint8, { isScales: true }),
        storeBias(part, linear),
      ];
    });
    const routing = this.floats(`${name}.router.weight`, router.matrix, [experts.count, router.matrix.columns]);
    return writer.node(`${IN_PLACE_DOMAIN}:${EXPERTS_OP}`, [input, routing, storeBias("router", router), ...weights], {
      k: experts.active,
      alpha: { float: experts.alpha },
      limit: { float: experts.limit },
    });
  }

  #quantised(
    name: string,
    matrix: Matrix,
    bits: 4 | 8,
    blockSize: number,
    rowDims: readonly number[],
    levelDims: readonly number[] = [...rowDims, (matrix.columns * bits) / 8],
  ): [levels: string, scales: string] {
    const [writer, { float, searchesScales }] = [this.#writer, this.#recipe];
    const earlier = this.#stored.get(matrix);
    const stored =
      earlier?.format.bits === bits
        ? earlier
        : storeQuantised(writer, float, matrix, { bits, blockSize, searchesScales });
    this.#stored.set(matrix, stored);
    return [
      writer.weight(`${name}.levels`, ELEMENT.uint8, levelDims, stored.levels),
      writer.weight(`${name}.scales`, float, [...rowDims, matrix.columns / blockSize], stored.scales),
    ];
  }
}
