/** Writes a checkpoint laid out as openai/gpt-oss-20b is, with seeded random weights: MXFP4 experts, the rest bfloat16. */
import { createCipheriv, createHash } from "node:crypto";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { controlMarker, O200K_CONTROL_IDS } from "../../../harmony/tokens.ts";
import { product } from "../../../src/weights/convert/safetensors.ts";

export const GPT_OSS_20B = {
  architectures: ["GptOssForCausalLM"],
  model_type: "gpt_oss",
  attention_bias: true,
  eos_token_id: 200_002,
  head_dim: 64,
  hidden_act: "silu",
  hidden_size: 2880,
  intermediate_size: 2880,
  max_position_embeddings: 131_072,
  num_attention_heads: 64,
  num_experts_per_tok: 4,
  num_hidden_layers: 24,
  num_key_value_heads: 8,
  num_local_experts: 32,
  quantization_config: { quant_method: "mxfp4" },
  rms_norm_eps: 1e-5,
  rope_scaling: {
    rope_type: "yarn",
    factor: 32,
    beta_fast: 32,
    beta_slow: 1,
    truncate: false,
    original_max_position_embeddings: 4096,
  },
  rope_theta: 150_000,
  sliding_window: 128,
  swiglu_limit: 7,
  tie_word_embeddings: false,
  vocab_size: 201_088,
};

/** With gpt-oss's control tokens in it, the runtime takes its built-in vocabulary. */
export const TOKENIZER_JSON = JSON.stringify({
  added_tokens: Object.entries(O200K_CONTROL_IDS).map(([name, id]) => ({
    id,
    content: controlMarker(name),
    special: true,
  })),
  decoder: { type: "ByteLevel" },
  model: { vocab: {} },
});

const CHUNK_ELEMENTS = 2 ** 22;
/** The root mean square of MXFP4's sixteen values. */
const CODE_SPREAD = 2.93;

/** A safetensors header for tensors that follow in this order. Each has a `dtype`, a `shape` and a `byteLength`. */
export function safetensorsHeader(tensors) {
  let end = 0;
  const entries = Object.entries(tensors).map(([name, { dtype, shape, byteLength }]) => {
    end += byteLength;
    return [name, { dtype, shape, data_offsets: [end - byteLength, end] }];
  });
  const text = JSON.stringify(Object.fromEntries(entries));
  const json = Buffer.from(text.padEnd(Math.ceil(text.length / 8) * 8));
  return Buffer.concat([new Uint8Array(BigUint64Array.of(BigInt(json.length)).buffer), json]);
}

/** `changes` overrides fields of config.json, which is returned. No tokenizer is written. */
export async function writeRandomCheckpoint(folder, { layers, seed = 1, ...changes }) {
  const config = {
    ...GPT_OSS_20B,
    num_hidden_layers: layers,
    layer_types: Array.from({ length: layers }, (_, layer) =>
      layer % 2 === 0 ? "sliding_attention" : "full_attention",
    ),
    ...changes,
  };
  // A cipher's stream is the quickest seeded source of gigabytes.
  const stream = createCipheriv("aes-256-ctr", createHash("sha256").update(String(seed)).digest(), Buffer.alloc(16));
  const shards = shardsOf(config, (count) => stream.update(Buffer.alloc(count)));
  const places = {};
  await mkdir(folder, { recursive: true });
  for (const [at, tensors] of shards.entries()) {
    const file = `model-${String(at).padStart(5, "0")}-of-${String(layers).padStart(5, "0")}.safetensors`;
    await writeFile(join(folder, file), chunksOf(tensors));
    for (const name of Object.keys(tensors)) places[name] = file;
  }
  await writeFile(join(folder, "model.safetensors.index.json"), JSON.stringify({ weight_map: places }));
  await writeFile(join(folder, "config.json"), JSON.stringify(config, null, 2));
  return config;
}

function* chunksOf(tensors) {
  yield safetensorsHeader(tensors);
  for (const { shape, draw } of Object.values(tensors))
    for (let left = product(shape); left > 0; left -= CHUNK_ELEMENTS) yield draw(Math.min(left, CHUNK_ELEMENTS));
}

/**
 * A projection keeps the size of its input. Those that write to the residual are a quarter of that, so that a token's
 * own embedding goes on deciding its experts, and they are all used.
 */
function shardsOf(config, bytes) {
  const { hidden_size: hidden, intermediate_size: inner, num_local_experts: experts, head_dim, vocab_size } = config;
  const [queries, keys] = [config.num_attention_heads * head_dim, config.num_key_value_heads * head_dim];
  /** Evenly spread about `mean`, with a standard deviation of `spread`. */
  const floats = (shape, spread, mean = 0) => {
    const values = Float32Array.from({ length: 256 }, (_, byte) => mean + (spread * (byte - 127.5)) / 73.9);
    const table = Uint16Array.from(new Uint32Array(values.buffer), (word) => word >>> 16);
    const draw = (count) => {
      const [random, halves] = [bytes(count), new Uint16Array(count)];
      for (let at = 0; at < count; at += 1) halves[at] = table[random[at]];
      return new Uint8Array(halves.buffer);
    };
    return { dtype: "BF16", shape, byteLength: 2 * product(shape), draw };
  };
  const octets = (shape, draw) => ({ dtype: "U8", shape, byteLength: product(shape), draw });
  const linear = (name, rows, columns, gain = 1) => ({
    [`${name}.weight`]: floats([rows, columns], gain / Math.sqrt(columns)),
    [`${name}.bias`]: floats([rows], 0.02),
  });
  const packed = (name, rows, columns, gain = 1) => {
    const exponent = 127 + Math.round(Math.log2(gain / (CODE_SPREAD * Math.sqrt(columns))));
    return {
      [`${name}_blocks`]: octets([experts, rows, columns / 32, 16], bytes),
      [`${name}_scales`]: octets([experts, rows, columns / 32], (count) => Buffer.alloc(count, exponent)),
      [`${name}_bias`]: floats([experts, rows], 0.02),
    };
  };
  const layer = (at) => ({
    [`${at}.input_layernorm.weight`]: floats([hidden], 0.05, 1),
    ...linear(`${at}.self_attn.q_proj`, queries, hidden),
    ...linear(`${at}.self_attn.k_proj`, keys, hidden),
    ...linear(`${at}.self_attn.v_proj`, keys, hidden),
    ...linear(`${at}.self_attn.o_proj`, hidden, queries, 0.25),
    [`${at}.self_attn.sinks`]: floats([config.num_attention_heads], 1),
    [`${at}.post_attention_layernorm.weight`]: floats([hidden], 0.05, 1),
    ...linear(`${at}.mlp.router`, experts, hidden),
    ...packed(`${at}.mlp.experts.gate_up_proj`, 2 * inner, hidden),
    ...packed(`${at}.mlp.experts.down_proj`, hidden, inner, 0.25),
  });
  const ends = {
    "model.embed_tokens.weight": floats([vocab_size, hidden], 1),
    "model.norm.weight": floats([hidden], 0.05, 1),
    "lm_head.weight": floats([vocab_size, hidden], 1 / Math.sqrt(hidden)),
  };
  return [ends, ...Array.from({ length: config.num_hidden_layers }, (_, at) => layer(`model.layers.${at}`))];
}
