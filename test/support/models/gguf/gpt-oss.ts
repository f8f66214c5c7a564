import { readBytes, readFloats } from "../../../../src/weights/convert/safetensors.ts";
import { copied, readJson, shapeMetadata, tensorsIn } from "./checkpoint.ts";
import { VALUE } from "./write.ts";

/** A checkpoint interleaves the rows of an expert's gate and up projections, and llama.cpp keeps them apart. */
const EXPERT_PARTS = {
  gate: { source: "gate_up_proj", first: 0, stride: 2 },
  up: { source: "gate_up_proj", first: 1, stride: 2 },
  down: { source: "down_proj", first: 0, stride: 1 },
};

function rowsOf(values, rowLength, { first, stride }) {
  const taken = new values.constructor(values.length / stride);
  for (let to = 0, from = first * rowLength; to < taken.length; to += rowLength, from += stride * rowLength)
    taken.set(values.subarray(from, from + rowLength), to);
  return taken;
}

/** The MXFP4 codes and exponents are kept as they are. */
function expertTensors(name, storedAs, part) {
  const [codes, scales, bias] = ["blocks", "scales", "bias"].map((kind) => storedAs(`${part.source}_${kind}`));
  const [experts, rows, blocks] = scales.shape;
  async function* weights() {
    for (let expert = 0; expert < experts; expert += 1) {
      const read = async (stored, rowBytes) =>
        rowsOf(await readBytes(stored, expert * rows * rowBytes, rows * rowBytes), rowBytes, part);
      yield { blocks: await read(codes, blocks * 16), exponents: await read(scales, blocks) };
    }
  }
  async function* biases() {
    yield rowsOf(await readFloats(bias), 1, part);
  }
  return [
    { name: `${name}.weight`, shape: [experts, rows / part.stride, blocks * 32], type: "mxfp4", parts: weights },
    { name: `${name}.bias`, shape: [experts, rows / part.stride], type: "f32", parts: biases },
  ];
}

/** The contents of a gpt-oss checkpoint's GGUF, without a tokenizer. `types` has those of `layers`, `head` and `embeddings`. */
export async function gptOssContents(folder, types) {
  const [config, stored] = [await readJson(folder, "config.json"), await tensorsIn(folder)];
  const layers = Array.from({ length: config.num_hidden_layers }, (_, layer) => {
    const storedAs = (source) => stored.get(`model.layers.${layer}.${source}`);
    const copy = (name, source, type = "f32") => copied(`blk.${layer}.${name}`, storedAs(source), type);
    const linear = (name, source, type) => [
      copy(`${name}.weight`, `${source}.weight`, type),
      copy(`${name}.bias`, `${source}.bias`),
    ];
    return [
      copy("attn_norm.weight", "input_layernorm.weight"),
      ...["q", "k", "v", "output"].flatMap((part) => linear(`attn_${part}`, `self_attn.${part[0]}_proj`, types.layers)),
      copy("attn_sinks.weight", "self_attn.sinks"),
      copy("post_attention_norm.weight", "post_attention_layernorm.weight"),
      ...linear("ffn_gate_inp", "mlp.router", "f32"),
      ...Object.entries(EXPERT_PARTS).flatMap(([name, part]) =>
        expertTensors(`blk.${layer}.ffn_${name}_exps`, (source) => storedAs(`mlp.experts.${source}`), part),
      ),
    ];
  });
  return {
    metadata: {
      ...shapeMetadata("gpt-oss", types.layers, config),
      "gpt-oss.expert_count": VALUE.uint32(config.num_local_experts),
      "gpt-oss.expert_used_count": VALUE.uint32(config.num_experts_per_tok),
      "gpt-oss.expert_feed_forward_length": VALUE.uint32(config.intermediate_size),
      "gpt-oss.attention.sliding_window": VALUE.uint32(config.sliding_window),
      "gpt-oss.rope.scaling.type": VALUE.string("yarn"),
      "gpt-oss.rope.scaling.factor": VALUE.float32(config.rope_scaling.factor),
      "gpt-oss.rope.scaling.original_context_length": VALUE.uint32(
        config.rope_scaling.original_max_position_embeddings,
      ),
      "tokenizer.ggml.model": VALUE.string("none"),
    },
    tensors: [
      copied("token_embd.weight", stored.get("model.embed_tokens.weight"), types.embeddings),
      ...layers.flat(),
      copied("output_norm.weight", stored.get("model.norm.weight"), "f32"),
      copied("output.weight", stored.get("lm_head.weight"), types.head),
    ],
  };
}
