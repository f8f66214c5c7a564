/** How fast this machine reads memory, and how much a decode step has to read. */
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { readGraph } from "../../src/weights/read-graph.ts";
import { ENCODINGS } from "../../test/support/models/gguf/encodings.ts";
import { tensorBytes } from "../../test/support/models/gguf/write.ts";

/** Several times any processor's cache. */
export const UNCACHED_BYTES = 2e9;
const TRIALS = 5;

/** Looking for an absent byte is libc's memchr, which reads with the widest vectors that the CPU has. */
const READER = `
  const { parentPort, workerData: { bytes, passes } } = require("node:worker_threads");
  const buffer = Buffer.alloc(bytes, 1);
  parentPort.on("message", () => {
    for (let pass = 0; pass < passes; pass += 1) buffer.indexOf(0);
    parentPort.postMessage(null);
  });`;

/** Bytes a second when the threads share out `bytes` and read them over and over. It is a ceiling, so the best trial. */
export async function readRate(bytes, threads) {
  const workerData = { bytes: Math.ceil(bytes / threads), passes: Math.ceil(UNCACHED_BYTES / bytes) };
  const readers = Array.from({ length: threads }, () => new Worker(READER, { eval: true, execArgv: [], workerData }));
  let leastMs = Infinity;
  for (let trial = 0; trial <= TRIALS; trial += 1) {
    const started = performance.now();
    for (const reader of readers) reader.postMessage(null);
    await Promise.all(readers.map((reader) => once(reader, "message")));
    leastMs = Math.min(leastMs, performance.now() - started);
  }
  await Promise.all(readers.map((reader) => reader.terminate()));
  return (bytes * workerData.passes * 1000) / leastMs;
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
const activeShare = (config) => config.num_experts_per_tok / config.num_local_experts;

/** The keys and values that a step attends to. */
function cacheElements(config, contextTokens) {
  const seenBy = (_, layer) =>
    config.layer_types?.[layer] === "sliding_attention"
      ? Math.min(config.sliding_window, contextTokens)
      : contextTokens;
  return (
    sum(Array.from({ length: config.num_hidden_layers }, seenBy)) * 2 * config.num_key_value_heads * config.head_dim
  );
}

/** Tables that are only looked up in count for nothing, and experts by the share that a token uses. */
export async function ourStepBytes({ graphPath, config }, contextTokens) {
  const { initializers, nodes } = await readGraph(graphPath);
  const shareFor = ({ op }) =>
    /MoE|Experts/.test(op) ? activeShare(config) : Number(!/Gather|Embedding|Attention|Rotary/.test(op));
  const weights = initializers.map(({ name, raw, external }) => {
    const bytes = Number(external.find(({ key }) => key === "length")?.value ?? raw?.length ?? 0);
    return bytes * Math.max(0, ...nodes.filter((node) => node.inputs.includes(name)).map(shareFor));
  });
  // The engine keeps a quantised graph's cache in float16.
  return sum(weights) + 2 * cacheElements(config, contextTokens);
}

export function theirStepBytes({ ggufTensors, config }, contextTokens, { cacheType }) {
  const shareOf = ({ name }) =>
    name.includes("_exps") ? activeShare(config) : Number(name !== "token_embd.weight" || config.tie_word_embeddings);
  const weights = ggufTensors.map((tensor) => tensorBytes(tensor) * shareOf(tensor));
  return sum(weights) + (ENCODINGS[cacheType].bits / 8) * cacheElements(config, contextTokens);
}
