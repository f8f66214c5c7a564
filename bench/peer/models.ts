/** Each model as both engines read it, made from one checkpoint. */
import { join } from "node:path";
import { convertCheckpoint } from "../../src/weights/convert/convert.ts";
import { GRAPH_FILE } from "../../src/weights/convert/graph-writer.ts";
import { RECIPES } from "../../src/weights/convert/recipe.ts";
import { derivedFolder } from "../../test/support/models/derived.ts";
import { readJson } from "../../test/support/models/gguf/checkpoint.ts";
import { gptOssContents } from "../../test/support/models/gguf/gpt-oss.ts";
import { smollmContents } from "../../test/support/models/gguf/smollm.ts";
import { writeGguf } from "../../test/support/models/gguf/write.ts";
import { smallCheckpoint } from "../../test/support/models/gguf.ts";
import { GPT_OSS_20B, writeRandomCheckpoint } from "../../test/support/models/random-checkpoint.ts";

const GGUF_TYPE_OF_BITS = { 4: "q4_0", 8: "q8_0", float: "f16" };

/** The vocabulary is cut in step with the layers. Whole, the output head would be most of a step, and not a quarter. */
function gptOssCheckpoint(layers) {
  const vocab_size = 64 * Math.round((GPT_OSS_20B.vocab_size * layers) / GPT_OSS_20B.num_hidden_layers / 64);
  const shape = { layers, vocab_size };
  const made = { name: "gpt-oss-checkpoint", sources: ["test/support/models/random-checkpoint.ts"], inputs: [shape] };
  return derivedFolder(made, (folder) => writeRandomCheckpoint(folder, shape));
}

export const MODELS = {
  small: { checkpoint: smallCheckpoint, contentsOf: smollmContents, precision: "int4" },
  "gpt-oss": { checkpoint: gptOssCheckpoint, contentsOf: gptOssContents, precision: "mxfp4" },
};

/** `recipe` overrides fields of the model's recipe. The peer's layers, head and embeddings get as many bits as ours. */
export async function prepareModel(name, { layers, recipe, checkpoint: given }) {
  const { precision } = MODELS[name];
  const checkpoint = given ?? (await MODELS[name].checkpoint(layers));
  const { bits, headBits, embeddingBits } = { ...RECIPES[precision], ...recipe };
  const [ofLayers, head, embeddings] = [bits, headBits, embeddingBits].map((width) => GGUF_TYPE_OF_BITS[width]);
  const types = { layers: ofLayers, head, embeddings };
  const contents = await MODELS[name].contentsOf(checkpoint, types);
  const gguf = await derivedFolder(
    { name: `${name}-peer-gguf`, sources: ["test/support/models/gguf/*.ts"], inputs: [checkpoint, types] },
    (folder) => writeGguf(join(folder, "model.gguf"), contents),
  );
  const converter = ["src/weights/convert/**", "src/weights/{float16,onnx-proto}.ts"];
  const graph = await derivedFolder(
    { name: `${name}-${precision}`, sources: converter, inputs: [checkpoint, recipe] },
    (folder) => convertCheckpoint(checkpoint, join(folder, precision), precision, recipe),
  );
  const config = await readJson(checkpoint, "config.json");
  return {
    name,
    checkpoint,
    types,
    config: { head_dim: config.hidden_size / config.num_attention_heads, ...config },
    graphPath: join(graph, precision, GRAPH_FILE),
    ggufPath: join(gguf, "model.gguf"),
    ggufTensors: contents.tensors,
  };
}
