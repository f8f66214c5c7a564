/** Turns a Llama-style safetensors checkpoint into a graph with the inputs and operators of the published exports. */
import { z } from "zod";
import { damagedModel, unsupportedModel } from "../errors.ts";
import { readModelJson } from "../model-files.ts";
import { ELEMENT } from "../onnx-proto.ts";
import { GraphWriter, tensorValue } from "./graph-writer.ts";
import { BLOCK_SIZE, quantise } from "./quantise.ts";
import { floatsOf, listTensors, type StoredTensor } from "./safetensors.ts";

export const QUANTISATIONS = ["int4", "int8"] as const;
export type Quantisation = (typeof QUANTISATIONS)[number];

/** Lets MatMulNBits round its activations to 8 bits, which selects its fastest kernels. */
const INT8_ACTIVATIONS: number = 4;

const LLAMA_CONFIG = z.object({
  model_type: z.literal("llama"),
  hidden_act: z.literal("silu"),
  attention_bias: z.literal(false).optional(),
  mlp_bias: z.literal(false).optional(),
  rope_scaling: z.null().optional(),
  hidden_size: z.int().multipleOf(BLOCK_SIZE),
  intermediate_size: z.int().multipleOf(BLOCK_SIZE),
  head_dim: z.int().optional(),
  num_hidden_layers: z.int(),
  num_attention_heads: z.int(),
  num_key_value_heads: z.int(),
  max_position_embeddings: z.int(),
  vocab_size: z.int(),
  rms_norm_eps: z.number(),
  rope_theta: z.number(),
  tie_word_embeddings: z.boolean().optional(),
});
type LlamaConfig = z.infer<typeof LLAMA_CONFIG>;

export async function readLlamaConfig(path: string): Promise<LlamaConfig> {
  const result = LLAMA_CONFIG.safeParse(await readModelJson(path, z.unknown()));
  if (result.success) return result.data;
  throw unsupportedModel(
    `only plain Llama checkpoints are converted, and its ${result.error.issues[0]?.path.join(".")} differs`,
  );
}

export interface Conversion {
  readonly config: LlamaConfig;
  readonly sources: readonly string[];
  readonly graphPath: string;
  readonly quantisation: Quantisation;
  onShare(share: number): void;
}

export async function convertLlama(conversion: Conversion): Promise<void> {
  const tensors = new Map((await Promise.all(conversion.sources.map(listTensors))).flatMap((file) => [...file]));
  await GraphWriter.write(conversion.graphPath, (writer) => new LlamaGraph(writer, tensors, conversion).build());
}

class LlamaGraph {
  readonly #writer: GraphWriter;
  readonly #tensors: ReadonlyMap<string, StoredTensor>;
  readonly #conversion: Conversion;
  readonly #config: LlamaConfig;
  readonly #headSize: number;
  /** The running sum of the layers' outputs, which each normalisation adds to. */
  #residual: string = "";

  constructor(writer: GraphWriter, tensors: ReadonlyMap<string, StoredTensor>, conversion: Conversion) {
    this.#writer = writer;
    this.#tensors = tensors;
    this.#conversion = conversion;
    this.#config = conversion.config;
    this.#headSize = this.#config.head_dim ?? this.#config.hidden_size / this.#config.num_attention_heads;
  }

  async build(): Promise<void> {
    const [writer, config] = [this.#writer, this.#config];
    writer.graph.inputs.push(tensorValue("input_ids", ELEMENT.int64, ["batch", "sequence"]));
    writer.graph.inputs.push(tensorValue("attention_mask", ELEMENT.int64, ["batch", "total"]));
    writer.graph.outputs.push(tensorValue("logits", ELEMENT.float32, ["batch", 1, config.vocab_size]));
    const positions = [...this.#lengths(), ...(await this.#rotaryTables())];

    const { element, shape, data } = this.#tensor("model.embed_tokens");
    const table = await writer.weight("embeddings", element, shape, new Uint8Array(await data.arrayBuffer()));
    this.#residual = writer.node("Cast", [writer.node("Gather", [table, "input_ids"])], { to: ELEMENT.float32 });

    let update: string | undefined;
    for (let layer = 0; layer < config.num_hidden_layers; layer += 1) {
      const name = `model.layers.${layer}`;
      update = await this.#attention(layer, await this.#normalise(`${name}.input_layernorm`, update), positions);
      update = await this.#feedForward(name, await this.#normalise(`${name}.post_attention_layernorm`, update));
      this.#conversion.onShare((layer + 1) / (config.num_hidden_layers + 1));
    }

    const lastIndex = writer.constant(ELEMENT.int64, [1], BigInt64Array.of(-1n));
    const last = writer.node("Gather", [await this.#normalise("model.norm", update), lastIndex], { axis: 1 });
    await this.#project(last, [config.tie_word_embeddings ? "model.embed_tokens" : "lm_head"], ["logits"]);
    this.#conversion.onShare(1);
  }

  /** What attention wants of the mask: each row's last position, and the total length. */
  #lengths(): string[] {
    const writer = this.#writer;
    const one = (dims: number[]): string => writer.constant(ELEMENT.int64, dims, BigInt64Array.of(1n));
    const last = writer.node("Sub", [
      writer.node("ReduceSum", ["attention_mask", one([1])], { keepdims: 0 }),
      one([1]),
    ]);
    const total = writer.node("Gather", [writer.node("Shape", ["attention_mask"]), one([])]);
    return [last, total].map((length) => writer.node("Cast", [length], { to: ELEMENT.int32 }));
  }

  async #rotaryTables(): Promise<string[]> {
    const { max_position_embeddings: rows, rope_theta: theta } = this.#config;
    const half = this.#headSize / 2;
    const angles = Float64Array.from(
      { length: rows * half },
      (_, at) => Math.floor(at / half) / theta ** ((at % half) / half),
    );
    return [
      await this.#writer.weight("cos_cache", ELEMENT.float32, [rows, half], Float32Array.from(angles, Math.cos)),
      await this.#writer.weight("sin_cache", ELEMENT.float32, [rows, half], Float32Array.from(angles, Math.sin)),
    ];
  }

  async #attention(layer: number, input: string, positions: readonly string[]): Promise<string> {
    const { graph } = this.#writer;
    const { num_attention_heads: heads, num_key_value_heads: cacheHeads } = this.#config;
    const name = `model.layers.${layer}.self_attn`;
    const cache = (prefix: string, length: string): ReturnType<typeof tensorValue>[] =>
      ["key", "value"].map((kind) =>
        tensorValue(`${prefix}.${layer}.${kind}`, ELEMENT.float32, ["batch", cacheHeads, length, this.#headSize]),
      );
    const [past, present] = [cache("past_key_values", "past"), cache("present", "present")];
    graph.inputs.push(...past);
    graph.outputs.push(...present);
    const packed = await this.#project(input, [`${name}.q_proj`, `${name}.k_proj`, `${name}.v_proj`]);
    const mixed = this.#writer.node(
      "com.microsoft:GroupQueryAttention",
      [packed, "", "", ...past.map((value) => value.name), ...positions],
      { num_heads: heads, kv_num_heads: cacheHeads, do_rotary: 1 },
      [name, ...present.map((value) => value.name)],
    );
    return this.#project(mixed, [`${name}.o_proj`]);
  }

  async #feedForward(layerName: string, input: string): Promise<string> {
    const writer = this.#writer;
    const gate = await this.#project(input, [`${layerName}.mlp.gate_proj`]);
    const up = await this.#project(input, [`${layerName}.mlp.up_proj`]);
    const hidden = writer.node("Mul", [writer.node("Mul", [gate, writer.node("Sigmoid", [gate])]), up]);
    return this.#project(hidden, [`${layerName}.mlp.down_proj`]);
  }

  async #normalise(name: string, update: string | undefined): Promise<string> {
    const tensor = this.#tensor(name);
    const gain = await this.#writer.weight(`${name}.weight`, ELEMENT.float32, tensor.shape, await floatsOf(tensor));
    const epsilon = { float: this.#config.rms_norm_eps };
    if (update === undefined)
      return this.#writer.node("SimplifiedLayerNormalization", [this.#residual, gain], { epsilon });
    const inputs = [this.#residual, update, gain];
    this.#residual = `${name}.sum`;
    const outputs = [name, "", "", this.#residual];
    return this.#writer.node("com.microsoft:SkipSimplifiedLayerNormalization", inputs, { epsilon }, outputs);
  }

  /** Multiplies by the named matrices, stacked into one. */
  async #project(input: string, names: readonly string[], outputs?: readonly string[]): Promise<string> {
    const bits = this.#conversion.quantisation === "int4" ? 4 : 8;
    const tensors = names.map((name) => this.#tensor(name));
    const parts = (await Promise.all(tensors.map(floatsOf))).map((weights) => quantise(weights, bits));
    const rows = tensors.reduce((sum, { shape }) => sum + (shape[0] ?? 0), 0);
    const columns = tensors[0]?.shape[1] ?? 0;
    const blocks = [rows, columns / BLOCK_SIZE];
    const levels = Buffer.concat(parts.map((part) => part.levels));
    const scales = Buffer.concat(parts.map((part) => new Uint8Array(part.scales.buffer)));
    const weights = [
      await this.#writer.weight(`${names[0]}.levels`, ELEMENT.uint8, [...blocks, (BLOCK_SIZE * bits) / 8], levels),
      await this.#writer.weight(`${names[0]}.scales`, ELEMENT.float32, blocks, scales),
    ];
    const attributes = { K: columns, N: rows, bits, block_size: BLOCK_SIZE, accuracy_level: INT8_ACTIVATIONS };
    return this.#writer.node("com.microsoft:MatMulNBits", [input, ...weights], attributes, outputs);
  }

  #tensor(name: string): StoredTensor {
    const tensor = this.#tensors.get(`${name}.weight`);
    if (tensor === undefined) throw damagedModel(this.#conversion.sources.join(", "), `has no tensor ${name}.weight`);
    return tensor;
  }
}
