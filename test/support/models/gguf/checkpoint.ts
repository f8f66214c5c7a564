/** What every architecture's GGUF takes from a checkpoint in the same way. */
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { listTensors, product, readFloats } from "../../../../src/weights/convert/safetensors.ts";
import { VALUE } from "./write.ts";

/** A multiple of every type's block. */
const PART_ELEMENTS = 2 ** 22;
const TOKEN_TYPE = { normal: 1, control: 3 };

export const readJson = async (folder, name) => JSON.parse(await readFile(join(folder, name), "utf8"));

export async function tensorsIn(folder) {
  const files = (await readdir(folder)).filter((name) => name.endsWith(".safetensors"));
  return new Map((await Promise.all(files.map((name) => listTensors(join(folder, name))))).flatMap((all) => [...all]));
}

/** A stored tensor under a new name and type, with its values as they are. */
export function copied(name, stored, type) {
  async function* parts() {
    const elements = product(stored.shape);
    for (let at = 0; at < elements; at += PART_ELEMENTS)
      yield await readFloats(stored, at, Math.min(PART_ELEMENTS, elements - at));
  }
  return { name, shape: stored.shape, type, parts };
}

export function shapeMetadata(architecture, type, config) {
  const headSize = config.head_dim ?? config.hidden_size / config.num_attention_heads;
  return {
    "general.architecture": VALUE.string(architecture),
    "general.file_type": VALUE.uint32({ f16: 1, q4_0: 2 }[type]),
    "general.quantization_version": VALUE.uint32(2),
    [`${architecture}.vocab_size`]: VALUE.uint32(config.vocab_size),
    [`${architecture}.block_count`]: VALUE.uint32(config.num_hidden_layers),
    [`${architecture}.context_length`]: VALUE.uint32(config.max_position_embeddings),
    [`${architecture}.embedding_length`]: VALUE.uint32(config.hidden_size),
    [`${architecture}.feed_forward_length`]: VALUE.uint32(config.intermediate_size),
    [`${architecture}.attention.head_count`]: VALUE.uint32(config.num_attention_heads),
    [`${architecture}.attention.head_count_kv`]: VALUE.uint32(config.num_key_value_heads),
    [`${architecture}.attention.key_length`]: VALUE.uint32(headSize),
    [`${architecture}.attention.value_length`]: VALUE.uint32(headSize),
    [`${architecture}.attention.layer_norm_rms_epsilon`]: VALUE.float32(config.rms_norm_eps),
    [`${architecture}.rope.freq_base`]: VALUE.float32(config.rope_theta ?? config.rope_parameters.rope_theta),
  };
}

/** A byte-level BPE. `splitter` is llama.cpp's name for the rule that cuts text into words. */
export async function tokenizerMetadata(folder, config, splitter) {
  const { model, added_tokens } = await readJson(folder, "tokenizer.json");
  const [tokens, types] = [[], new Array(config.vocab_size).fill(TOKEN_TYPE.normal)];
  for (const [token, id] of Object.entries(model.vocab)) tokens[id] = token;
  for (const { id, content } of added_tokens) [tokens[id], types[id]] = [content, TOKEN_TYPE.control];
  return {
    "tokenizer.ggml.model": VALUE.string("gpt2"),
    "tokenizer.ggml.pre": VALUE.string(splitter),
    "tokenizer.ggml.tokens": VALUE.strings(tokens),
    "tokenizer.ggml.token_type": VALUE.int32s(types),
    "tokenizer.ggml.merges": VALUE.strings(model.merges.map((merge) => [merge].flat().join(" "))),
    "tokenizer.ggml.bos_token_id": VALUE.uint32(config.bos_token_id),
    "tokenizer.ggml.eos_token_id": VALUE.uint32(config.eos_token_id),
    "tokenizer.ggml.add_bos_token": VALUE.boolean(false),
    "tokenizer.chat_template": VALUE.string((await readJson(folder, "tokenizer_config.json")).chat_template),
  };
}
