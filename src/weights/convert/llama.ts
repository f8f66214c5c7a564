/** Turns a Llama-style safetensors checkpoint into a graph. */
import { z } from "zod";
import { damagedModel, unsupportedModel } from "../errors.ts";
import { readModelJson } from "../model-files.ts";
import { ELEMENT } from "../onnx-proto.ts";
import { DecoderGraph, type DecoderShape, type Floats, type QuantisedMatrix } from "./decoder-graph.ts";
import { GraphWriter } from "./graph-writer.ts";
import { BLOCK_SIZE, quantise } from "./quantise.ts";
import { floatsOf, listTensors, type StoredTensor } from "./safetensors.ts";

export const QUANTISATIONS = ["int4", "int8"] as const;
export type Quantisation = (typeof QUANTISATIONS)[number];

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

export async function convertLlama({ config, sources, graphPath, quantisation, onShare }: Conversion): Promise<void> {
  const tensors = new Map((await Promise.all(sources.map(listTensors))).flatMap((file) => [...file]));
  const stored = (name: string): StoredTensor => {
    const tensor = tensors.get(`${name}.weight`);
    if (tensor === undefined) throw damagedModel(sources.join(", "), `has no tensor ${name}.weight`);
    return tensor;
  };
  const widened = async (name: string): Promise<Floats> => ({
    element: ELEMENT.float32,
    dims: stored(name).shape,
    values: await floatsOf(stored(name)),
  });

  await GraphWriter.write(graphPath, async (writer) => {
    const graph = new DecoderGraph(writer, shapeOf(config));
    const matrix = (...names: string[]): Promise<QuantisedMatrix> =>
      stack(names.map(stored), quantisation === "int4" ? 4 : 8);
    const project = async (input: string, name: string, ...more: string[]): Promise<string> =>
      graph.project(name, input, await matrix(name, ...more));
    const normalise = async (name: string, update?: string): Promise<string> =>
      graph.normalise(name, await widened(name), update);

    await graph.begin(await widened("model.embed_tokens"));
    let update: string | undefined;
    for (let layer = 0; layer < config.num_hidden_layers; layer += 1) {
      const at = (part: string): string => `model.layers.${layer}.${part}`;
      const input = await normalise(at("input_layernorm"), update);
      const packed = await project(input, at("self_attn.q_proj"), at("self_attn.k_proj"), at("self_attn.v_proj"));
      const attended = await project(graph.attend(layer, packed), at("self_attn.o_proj"));
      const mixed = await normalise(at("post_attention_layernorm"), attended);
      const [gate, up] = [await project(mixed, at("mlp.gate_proj")), await project(mixed, at("mlp.up_proj"))];
      const hidden = writer.node("Mul", [writer.node("Mul", [gate, writer.node("Sigmoid", [gate])]), up]);
      update = await project(hidden, at("mlp.down_proj"));
      onShare((layer + 1) / (config.num_hidden_layers + 1));
    }
    await graph.end(
      await normalise("model.norm", update),
      await matrix(config.tie_word_embeddings ? "model.embed_tokens" : "lm_head"),
    );
  });
  onShare(1);
}

const shapeOf = (config: LlamaConfig): DecoderShape => ({
  float: ELEMENT.float32,
  vocabulary: config.vocab_size,
  heads: config.num_attention_heads,
  cacheHeads: config.num_key_value_heads,
  headSize: config.head_dim ?? config.hidden_size / config.num_attention_heads,
  maxPositions: config.max_position_embeddings,
  ropeTheta: config.rope_theta,
  epsilon: config.rms_norm_eps,
  lengthsOn: "device",
});

/** Quantises matrices of one width, stacked into one. */
async function stack(tensors: readonly StoredTensor[], bits: 4 | 8): Promise<QuantisedMatrix> {
  const parts = (await Promise.all(tensors.map(floatsOf))).map((weights) => quantise(weights, bits));
  return {
    bits,
    rows: tensors.reduce((sum, { shape }) => sum + (shape[0] ?? 0), 0),
    columns: tensors[0]?.shape[1] ?? 0,
    levels: Buffer.concat(parts.map((part) => part.levels)),
    scales: {
      element: ELEMENT.float32,
      values: Buffer.concat(parts.map((part) => new Uint8Array(part.scales.buffer))),
    },
  };
}
