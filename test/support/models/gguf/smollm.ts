import { readFloats } from "../../../../src/weights/convert/safetensors.ts";
import { copied, readJson, shapeMetadata, tensorsIn, tokenizerMetadata } from "./checkpoint.ts";

/** transformers rotates a head's row `n` with the one half a head further on. llama.cpp's Llama rotates neighbours. */
function rotaryPairsTogether(name, stored, type, heads) {
  const [rows, columns] = stored.shape;
  const headSize = rows / heads;
  async function* parts() {
    const values = await readFloats(stored);
    const moved = new Float32Array(values.length);
    for (let row = 0; row < rows; row += 1) {
      const inHead = row % headSize;
      const from = row - inHead + (inHead >> 1) + (inHead % 2) * (headSize / 2);
      moved.set(values.subarray(from * columns, (from + 1) * columns), row * columns);
    }
    yield moved;
  }
  return { name, shape: stored.shape, type, parts };
}

/** The contents of a SmolLM2 checkpoint's GGUF. Its head is also its table of embeddings. */
export async function smollmContents(folder, { layers: type, head }) {
  const [config, stored] = [await readJson(folder, "config.json"), await tensorsIn(folder)];
  const layers = Array.from({ length: config.num_hidden_layers }, (_, layer) => {
    const named = (name, source) => [
      `blk.${layer}.${name}.weight`,
      stored.get(`model.layers.${layer}.${source}.weight`),
    ];
    return [
      copied(...named("attn_norm", "input_layernorm"), "f32"),
      rotaryPairsTogether(...named("attn_q", "self_attn.q_proj"), type, config.num_attention_heads),
      rotaryPairsTogether(...named("attn_k", "self_attn.k_proj"), type, config.num_key_value_heads),
      copied(...named("attn_v", "self_attn.v_proj"), type),
      copied(...named("attn_output", "self_attn.o_proj"), type),
      copied(...named("ffn_norm", "post_attention_layernorm"), "f32"),
      ...["gate", "up", "down"].map((part) => copied(...named(`ffn_${part}`, `mlp.${part}_proj`), type)),
    ];
  });
  return {
    metadata: { ...shapeMetadata("llama", type, config), ...(await tokenizerMetadata(folder, config, "smollm")) },
    tensors: [
      copied("token_embd.weight", stored.get("model.embed_tokens.weight"), head),
      ...layers.flat(),
      copied("output_norm.weight", stored.get("model.norm.weight"), "f32"),
    ],
  };
}
