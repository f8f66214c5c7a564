/** Checks a GPU with random weights: its logits against the CPU's, then the engine's speed beside a bare loop. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { onDevice } from "../../src/engine/onnx/devices/choose.ts";
import { loadDecoder } from "../../src/engine/onnx/load.ts";
import { floatsOf, relativeGap } from "../../src/engine/onnx/logits.ts";
import { BENCH_CONTEXTS, BENCH_STEPS, measure } from "../../src/engine/onnx/measure.ts";
import { OnnxEngine } from "../../src/engine/onnx/onnx-engine.ts";
import { describePlacement, placementOf } from "../../src/engine/onnx/placement.ts";
import { RuntimeError } from "../../src/errors.ts";
import { ELEMENT } from "../../src/weights/onnx-proto.ts";
import { SHAPES, writeRandomModel } from "./random-model.ts";

const USAGE = `check [--device webgpu|cuda] [--shape ${Object.keys(SHAPES).join("|")}] [--layers N] [--contexts ${BENCH_CONTEXTS}] [--folder DIR]`;
const COMPARED_LAYERS = 2;
/** Of the logits' range, for the median position. A near tie between two experts can move single positions further. */
const TOLERANCE = 0.02;

const text = (fallback) => ({ type: "string", default: fallback });
const { values: flags } = parseArgs({
  options: {
    device: text("webgpu"),
    shape: text("gpt-oss-20b"),
    layers: { type: "string" },
    contexts: text(BENCH_CONTEXTS.join()),
    folder: text(tmpdir()),
  },
});
const contexts = flags.contexts.split(",").map(Number);
const shape = { ...SHAPES[flags.shape], ...(flags.layers && { layers: Number(flags.layers) }) };
if (
  !shape.hidden ||
  !["webgpu", "cuda"].includes(flags.device) ||
  ![shape.layers, ...contexts].every((count) => count > 0)
) {
  console.error(`Usage: ${USAGE}`);
  process.exit(2);
}

const find = (kind) => onDevice(kind, async (found) => found);
const promptOf = (tokens) => Array.from({ length: tokens }, (_, at) => (at * 37) % shape.vocabulary);

async function withDecoder(options, use) {
  const { decoder, close } = await loadDecoder(options);
  try {
    return use(decoder);
  } finally {
    close();
  }
}

/** A prefill, single steps across the window's edge, a second prefill, and a step on a prefix copied to another slot. */
function someLogits(decoder) {
  const ids = promptOf(200);
  const step = (slot, from, to) => floatsOf(decoder.step(slot, ids.slice(from, to), from));
  const rows = [
    step(0, 0, 124),
    ...[124, 125, 126, 127, 128, 129, 130].map((at) => step(0, at, at + 1)),
    step(0, 131, 200),
  ];
  decoder.copyPrefix(0, 1, 150);
  return [...rows, step(1, 150, 151)];
}

async function compareLogits(model, gpu) {
  const few = { ...shape, layers: Math.min(COMPARED_LAYERS, shape.layers) };
  const on = async (device, float) =>
    withDecoder({ ...(await model(few, float)), device, contextTokens: 256, slots: 2 }, someLogits);
  const [expected, actual] = [await on(await find("cpu"), ELEMENT.float32), await on(gpu, ELEMENT.float16)];
  const gaps = expected.map((row, at) => relativeGap(row, actual[at]));
  const median = gaps.toSorted((a, b) => a - b)[gaps.length >> 1];
  const agrees = median < TOLERANCE && gaps.every((gap) => gap < 8 * TOLERANCE);
  console.log(
    `Logits of ${few.layers} layers, float16 on ${gpu.kind} against float32 on the CPU, as a share of their range:`,
  );
  console.log(
    `  ${gaps.map((gap) => gap.toFixed(4)).join(" ")}\n  median ${median.toFixed(4)}: ${agrees ? "they agree" : "THEY DIFFER"}`,
  );
  return agrees;
}

/** Steps alone: no thread, no scheduler, no sampling. The first few are a warm-up. */
function bareRate(decoder, contextTokens) {
  const prompt = promptOf(contextTokens);
  for (let at = 0; at < contextTokens; at += decoder.chunkTokens)
    decoder.step(0, prompt.slice(at, at + decoder.chunkTokens), at);
  const time = (steps) => {
    const started = performance.now();
    for (let step = 0; step < steps; step += 1) decoder.step(0, [step], contextTokens + step);
    return (steps * 1000) / (performance.now() - started);
  };
  time(4);
  return time(BENCH_STEPS);
}

async function measureSpeed(model, gpu) {
  const options = {
    ...(await model(shape, ELEMENT.float16)),
    device: gpu,
    contextTokens: Math.max(...contexts) + 2 * BENCH_STEPS,
    slots: 1,
  };
  const bare = await withDecoder(options, (decoder) => contexts.map((tokens) => bareRate(decoder, tokens)));
  const engine = await OnnxEngine.start(options);
  try {
    console.log(
      `\n${flags.shape}'s shape, ${shape.layers} layers.\n${describePlacement(placementOf(gpu, "It was asked for.", engine.facts))}`,
    );
    const table = [];
    for (const [at, tokens] of contexts.entries()) {
      const result = await measure(engine, tokens, BENCH_STEPS);
      table.push({ ...result, "decode / bare": Number((result.decode_tokens_per_second / bare[at]).toFixed(2)) });
    }
    console.table(table);
  } finally {
    await engine.close();
  }
}

const folder = mkdtempSync(join(flags.folder, "gpu-check-"));
try {
  const model = async (size, float) => {
    const graphPath = join(folder, "model.onnx");
    await writeRandomModel(graphPath, size, float);
    return { graphPath, stated: { maxPositions: 16_384 }, threads: 0 };
  };
  const gpu = await find(flags.device);
  if (!(await compareLogits(model, gpu))) process.exitCode = 1;
  await measureSpeed(model, gpu);
} catch (error) {
  if (!(error instanceof RuntimeError)) throw error;
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
} finally {
  rmSync(folder, { recursive: true });
}
