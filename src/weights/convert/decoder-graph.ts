import { ELEMENT, type OnnxValue } from "../onnx-proto.ts";
import { tensorValue } from "./graph-builder.ts";
import type { GraphWriter } from "./graph-writer.ts";
import { BLOCK_SIZE } from "./quantise.ts";

/** Lets MatMulNBits round its activations to 8 bits, which selects its fastest kernels. */
const INT8_ACTIVATIONS: number = 4;

export interface DecoderShape {
  /** The element type of the activations, the cache and the logits. */
  readonly float: number;
  readonly vocabulary: number;
  readonly heads: number;
  readonly cacheHeads: number;
  readonly headSize: number;
  readonly maxPositions: number;
  readonly ropeTheta: number;
  readonly epsilon: number;
  /** WebGPU captures a graph only if it computes the mask's lengths itself. Uncaptured, it would wait to read them back. */
  readonly lengthsOn: "host" | "device";
}

/** A weight of any floating type. */
export interface Floats {
  readonly element: number;
  readonly dims: readonly number[];
  readonly values: ArrayBufferView;
}

export interface QuantisedMatrix {
  readonly rows: number;
  readonly columns: number;
  readonly bits: 4 | 8;
  readonly levels: Uint8Array;
  readonly scales: Omit<Floats, "dims">;
}

/** The parts that decoders share, with the inputs and operators of the published exports. */
export class DecoderGraph {
  readonly #writer: GraphWriter;
  readonly #shape: DecoderShape;
  /** What attention needs to know of positions: the mask's lengths and the rotary tables. */
  #positions: string[] = [];
  /** The running sum of the layers' outputs, which each normalisation adds to. */
  #residual: string = "";

  constructor(writer: GraphWriter, shape: DecoderShape) {
    this.#writer = writer;
    this.#shape = shape;
  }

  async begin({ element, dims, values }: Floats): Promise<void> {
    const writer = this.#writer;
    writer.graph.inputs.push(tensorValue("input_ids", ELEMENT.int64, ["batch", "sequence"]));
    writer.graph.inputs.push(tensorValue("attention_mask", ELEMENT.int64, ["batch", "total"]));
    writer.graph.outputs.push(tensorValue("logits", this.#shape.float, ["batch", 1, this.#shape.vocabulary]));
    this.#positions = [...this.#lengths(), await this.#rotaryTable("cos"), await this.#rotaryTable("sin")];
    const rows = writer.node("Gather", [await writer.weight("embeddings", element, dims, values), "input_ids"]);
    this.#residual = this.#cast(rows, element);
  }

  async floats(name: string, { element, dims, values }: Floats): Promise<string> {
    return this.#cast(await this.#writer.weight(name, element, dims, values), element);
  }

  /** Adds `update` to the residual, and returns the sum normalised. */
  async normalise(name: string, gain: Floats, update: string | undefined): Promise<string> {
    const weight = await this.floats(`${name}.weight`, gain);
    const attributes = { epsilon: { float: this.#shape.epsilon } };
    if (update === undefined)
      return this.#writer.node("SimplifiedLayerNormalization", [this.#residual, weight], attributes);
    const inputs = [this.#residual, update, weight];
    this.#residual = `${name}.sum`;
    return this.#writer.node("com.microsoft:SkipSimplifiedLayerNormalization", inputs, attributes, [
      name,
      "",
      "",
      this.#residual,
    ]);
  }

  /** `packed` is the queries, keys and values side by side. */
  attend(layer: number, packed: string, { window = -1, sinks }: { window?: number; sinks?: string } = {}): string {
    const { float, heads, cacheHeads, headSize } = this.#shape;
    const cache = (prefix: string): OnnxValue[] =>
      ["key", "value"].map((kind) =>
        tensorValue(`${prefix}.${layer}.${kind}`, float, ["batch", cacheHeads, prefix, headSize]),
      );
    const [past, present] = [cache("past_key_values"), cache("present")];
    this.#writer.graph.inputs.push(...past);
    this.#writer.graph.outputs.push(...present);
    return this.#writer.node(
      "com.microsoft:GroupQueryAttention",
      [
        packed,
        "",
        "",
        ...past.map(({ name }) => name),
        ...this.#positions,
        ...(sinks === undefined ? [] : ["", "", sinks]),
      ],
      { num_heads: heads, kv_num_heads: cacheHeads, do_rotary: 1, local_window_size: window },
      [`attention.${layer}`, ...present.map(({ name }) => name)],
    );
  }

  async project(name: string, input: string, matrix: QuantisedMatrix, outputs?: readonly string[]): Promise<string> {
    const { rows, columns, bits } = matrix;
    const dims = [rows, columns / BLOCK_SIZE];
    const levels = await this.#writer.weight(
      `${name}.levels`,
      ELEMENT.uint8,
      [...dims, (BLOCK_SIZE * bits) / 8],
      matrix.levels,
    );
    const scales = await this.floats(`${name}.scales`, { ...matrix.scales, dims });
    const attributes = { K: columns, N: rows, bits, block_size: BLOCK_SIZE, accuracy_level: INT8_ACTIVATIONS };
    return this.#writer.node("com.microsoft:MatMulNBits", [input, levels, scales], attributes, outputs);
  }

  /** Computes the logits, for the last position only. */
  async end(normalised: string, head: QuantisedMatrix): Promise<void> {
    const lastIndex = this.#writer.constant(ELEMENT.int64, [1], BigInt64Array.of(-1n));
    await this.project("head", this.#writer.node("Gather", [normalised, lastIndex], { axis: 1 }), head, ["logits"]);
  }

  #cast(value: string, element: number): string {
    return element === this.#shape.float ? value : this.#writer.node("Cast", [value], { to: this.#shape.float });
  }

  /** Each row's last position, and the total length. */
  #lengths(): string[] {
    const writer = this.#writer;
    const narrowed = (value: string): string => writer.node("Cast", [value], { to: ELEMENT.int32 });
    const one = (dims: number[]): string => writer.constant(ELEMENT.int64, dims, BigInt64Array.of(1n));
    const sum = (mask: string): string => writer.node("ReduceSum", [mask, one([1])], { keepdims: 0 });
    if (this.#shape.lengthsOn === "host") {
      const total = writer.node("Gather", [writer.node("Shape", ["attention_mask"]), one([])]);
      return [writer.node("Sub", [sum("attention_mask"), one([1])]), total].map(narrowed);
    }
    const totals = sum(narrowed("attention_mask"));
    const last = writer.node("Sub", [totals, writer.constant(ELEMENT.int32, [1], Int32Array.of(1))]);
    return [last, writer.node("ReduceMax", [totals], { keepdims: 0 })];
  }

  #rotaryTable(wave: "cos" | "sin"): Promise<string> {
    const { maxPositions, headSize, ropeTheta } = this.#shape;
    const half = headSize / 2;
    const angleAt = (at: number): number => Math.floor(at / half) / ropeTheta ** ((at % half) / half);
    const values = Float32Array.from({ length: maxPositions * half }, (_, at) => Math[wave](angleAt(at)));
    return this.floats(`${wave}_cache`, { element: ELEMENT.float32, dims: [maxPositions, half], values });
  }
}
