/**
 * What each precision costs `small`, beside llama.cpp's forms of the same weights, on the same tokens. As in
 * llama-perplexity, the text is cut into windows, and the second half of each is scored.
 *
 * Arguments replace the rows after fp32 with recipes to try: '{"precision": "int4", "headBits": 4}'.
 */
import { mkdtemp, readFile, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { getLlama } from "node-llama-cpp";
import { loadCodec } from "../src/model/tokenizer/codec.ts";
import { packagePath } from "../src/package-path.ts";
import { convertCheckpoint } from "../src/weights/convert/convert.ts";
import { widenHalves } from "../src/weights/float16.ts";
import { decodeOnnx, ELEMENT, encodeOnnx } from "../src/weights/onnx-proto.ts";
import { smallCheckpoint, smallGguf } from "../test/support/models/gguf.ts";

process.env.ORT_DISABLE_TELEMETRY = "1";
const { InferenceSession, Tensor } = await import("onnxruntime-node");
const WINDOWS = 16;
const WINDOW_TOKENS = 512;
const FIRST_SCORED = WINDOW_TOKENS / 2;

const checkpoint = await smallCheckpoint();
const config = JSON.parse(await readFile(join(checkpoint, "config.json"), "utf8"));
const scratch = await mkdtemp(join(tmpdir(), "perplexity-"));

function logSoftmax(logits) {
  let [top, sum] = [-Infinity, 0];
  for (let id = 0; id < logits.length; id += 1) if (logits[id] > top) top = logits[id];
  for (let id = 0; id < logits.length; id += 1) sum += Math.exp(logits[id] - top);
  const shift = top + Math.log(sum);
  for (let id = 0; id < logits.length; id += 1) logits[id] -= shift;
  return logits;
}

function divergence(exact, row) {
  let sum = 0;
  for (let id = 0; id < row.length; id += 1) sum += Math.exp(exact[id]) * (exact[id] - row[id]);
  return sum;
}

/** A model's `predict` gives the log-probabilities of what follows each scored position. */
async function ours({ precision, ...tuning }) {
  const folder = await mkdtemp(join(scratch, precision));
  await convertCheckpoint(checkpoint, folder, precision, tuning);
  const path = join(folder, "model.onnx");
  const model = decodeOnnx(await readFile(path));
  const { graph } = model;
  // The Gather before the head is made to take every scored position, in place of the last.
  const scored = BigInt64Array.from({ length: WINDOW_TOKENS - 1 - FIRST_SCORED }, (_, at) => BigInt(FIRST_SCORED + at));
  const positions = graph.nodes.findLast(({ op }) => op === "Gather").inputs[1];
  Object.assign(
    graph.initializers.find(({ name }) => name === positions),
    { dims: [scored.length], raw: new Uint8Array(scored.buffer) },
  );
  const logitsType = graph.outputs[0].type.tensor;
  logitsType.shape.dims[1] = { size: scored.length };
  await writeFile(path, encodeOnnx(model));

  const session = await InferenceSession.create(path, { extra: { session: { intra_op: { allow_spinning: "0" } } } });
  const isHalf = logitsType.element === ELEMENT.float16;
  const shape = [1, config.num_key_value_heads, 0, config.hidden_size / config.num_attention_heads];
  const empty = isHalf ? new Tensor("float16", new Uint16Array(), shape) : new Tensor("float32", [], shape);
  const past = Object.fromEntries(graph.inputs.slice(2).map(({ name }) => [name, empty]));
  const int64 = (values) => new Tensor("int64", BigInt64Array.from(values, BigInt), [1, values.length]);
  return {
    name: Object.keys(tuning).length === 0 ? precision : `${precision} ${JSON.stringify(tuning)}`,
    bytes: (await stat(`${path}.data`)).size,
    async predict(ids) {
      const { data } = (await session.run({ ...past, input_ids: int64(ids), attention_mask: int64(ids.map(() => 1)) }))
        .logits;
      const logits = isHalf ? widenHalves(new Uint16Array(data.buffer)) : data;
      return Array.from(scored, (_, at) =>
        logSoftmax(logits.subarray(at * config.vocab_size, (at + 1) * config.vocab_size)),
      );
    },
  };
}

async function peer(llama, type) {
  const modelPath = await smallGguf(type);
  const context = await (await llama.loadModel({ modelPath })).createContext({
    contextSize: 2 * WINDOW_TOKENS,
    threads: 1,
  });
  const sequence = context.getSequence();
  const asked = { generateNext: { probabilities: true, options: { temperature: 1, topK: 0, topP: 1, minP: 0 } } };
  return {
    name: `llama.cpp ${type.toUpperCase()}`,
    bytes: (await stat(modelPath)).size,
    async predict(ids) {
      await sequence.clearHistory();
      const outputs = await sequence.controlledEvaluate(
        ids.slice(0, -1).map((id, at) => (at < FIRST_SCORED ? id : [id, asked])),
      );
      return outputs.slice(FIRST_SCORED).map(({ next: { probabilities } }) => {
        if (probabilities.size !== config.vocab_size) throw new Error("llama.cpp left out some probabilities");
        const row = new Float32Array(config.vocab_size);
        for (const [id, probability] of probabilities) row[id] = Math.log(probability);
        return row;
      });
    },
  };
}

async function contenders() {
  const tried = process.argv.slice(2).map((text) => JSON.parse(text));
  const standard = [
    { precision: "fp16" },
    { precision: "int8" },
    { precision: "int4" },
    { precision: "int4", searchesScales: false },
  ];
  const models = [];
  for (const recipe of [{ precision: "fp32" }, ...(tried.length > 0 ? tried : standard)])
    models.push(await ours(recipe));
  if (tried.length > 0) return models;
  const llama = await getLlama({ gpu: false, build: "never" });
  return [...models, await peer(llama, "f16"), await peer(llama, "q4_0")];
}

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const standardError = (values, centre = mean(values)) =>
  Math.sqrt(mean(values.map((value) => (value - centre) ** 2)) / (values.length - 1));

try {
  const codec = await loadCodec(join(checkpoint, "tokenizer.json"));
  const text = codec.encode(await readFile(packagePath("bench/fixtures/moby-dick.txt"), "utf8"));
  const results = (await contenders()).map((model) => ({ ...model, losses: [], divergences: [] }));
  for (let window = 0; window < WINDOWS; window += 1) {
    const ids = [...text.slice(window * WINDOW_TOKENS, (window + 1) * WINDOW_TOKENS)];
    let exact = null;
    for (const { predict, losses, divergences } of results) {
      const rows = await predict(ids);
      exact ??= rows;
      losses.push(...rows.map((row, at) => -row[ids[FIRST_SCORED + at + 1]]));
      divergences.push(...rows.map((row, at) => divergence(exact[at], row)));
    }
  }
  const summaryOf = ({ name, bytes, losses, divergences }) => {
    const excess = losses.map((loss, at) => loss - results[0].losses[at]);
    const row = {
      MB: Math.round(bytes / 1e6),
      perplexity: Math.exp(mean(losses)).toFixed(2),
      "÷ fp32's": `${Math.exp(mean(excess)).toFixed(3)} ± ${(Math.exp(mean(excess)) * standardError(excess)).toFixed(3)}`,
      "KL divergence from fp32": mean(divergences).toFixed(4),
    };
    return [name, row];
  };
  console.log(`small on ${results[0].losses.length} tokens of Moby-Dick, with standard errors`);
  console.table(Object.fromEntries(results.map(summaryOf)));
} finally {
  await rm(scratch, { recursive: true });
}
