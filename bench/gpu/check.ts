/** Checks a GPU with random weights: its logits against the CPU's, then the engine's speed beside a bare loop. */
import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { onDevice } from "../../src/engine/onnx/devices/choose.ts";
import { loadDecoder } from "../../src/engine/onnx/load.ts";
import { BENCH_STEPS, measure } from "../../src/engine/onnx/measure.ts";
import { OnnxEngine } from "../../src/engine/onnx/onnx-engine.ts";
import { describePlacement, toPlacement } from "../../src/engine/onnx/placement.ts";
import { openBareLoop } from "../bare-loop.ts";
import { judge, promptOf, roomFor, rowsOf } from "./compare.ts";
import { readFlags } from "./flags.ts";
import { MAX_POSITIONS, usersRecipe, writeRandomConversion } from "./random-model.ts";
import { reportRefusal } from "./refusal.ts";

const COMPARED_LAYERS = 2;

const flags = readFlags();
const { contexts, shape } = flags;

const find = (kind) => onDevice(kind, async (found) => found);

async function compareLogits(model, gpu) {
  const few = { ...shape, layers: Math.min(COMPARED_LAYERS, shape.layers) };
  const on = async (device) => {
    const { decoder, close } = await loadDecoder({ ...(await model(few, device)), ...roomFor(few) });
    try {
      return rowsOf(decoder, few);
    } finally {
      close();
    }
  };
  const verdicts = judge(await on(await find("cpu")), await on(gpu));
  console.log(
    `Logits of ${few.layers} layers in int4, on ${gpu.kind} against the CPU. Gaps are shares of their range.`,
  );
  for (const { scenario, median, largest, tolerance, agrees } of verdicts) {
    const gaps = `median ${median.toFixed(4)} (limit ${tolerance}), largest ${largest.toFixed(4)}`;
    console.log(`  ${agrees ? "ok   " : "WRONG"} ${scenario}: ${gaps}`);
  }
  const agrees = verdicts.every((verdict) => verdict.agrees);
  console.log(`Verdict: ${agrees ? "they agree" : "THEY DIFFER"}.`);
  return agrees;
}

/** Each is taken at the middle one of the positions that the engine goes through. */
async function bareRates(options) {
  const { stepperAfter, isCaptured, close } = await openBareLoop(options);
  try {
    const rates = contexts.map((tokens) => {
      const step = stepperAfter(promptOf(tokens + BENCH_STEPS / 2, shape.vocabulary));
      const started = performance.now();
      for (let id = 0; id < BENCH_STEPS; id += 1) step(id);
      return (BENCH_STEPS * 1000) / (performance.now() - started);
    });
    return { rates, isCaptured };
  } finally {
    close();
  }
}

async function measureSpeed(model, gpu) {
  const options = {
    ...(await model(shape, gpu)),
    contextTokens: Math.max(...contexts) + 2 * BENCH_STEPS,
    slots: 1,
    drafting: false,
  };
  const bare = await bareRates(options);
  const engine = await OnnxEngine.start(options);
  try {
    console.log(
      `\n${flags.shapeName}'s shape, ${shape.layers} layers.\n${describePlacement(toPlacement(gpu, "It was asked for.", engine.facts))}`,
    );
    const table = [];
    for (const [at, tokens] of contexts.entries()) {
      const result = await measure(engine, tokens, BENCH_STEPS);
      table.push({ ...result, "decode / bare": Number((result.decode_tokens_per_second / bare.rates[at]).toFixed(2)) });
    }
    console.table(table);
    console.log(`The bare loop ran ${bare.isCaptured ? "with" : "without"} graph capture.`);
  } finally {
    await engine.close();
  }
}

async function check() {
  const folder = mkdtempSync(join(flags.folder, "gpu-check-"));
  const model = async (size, device) => {
    const graphPath = join(folder, "model.onnx");
    await writeRandomConversion(graphPath, size, usersRecipe(device.kind));
    return { graphPath, device, stated: { maxPositions: MAX_POSITIONS }, threads: 0 };
  };
  try {
    const gpu = await find(flags.device);
    if (!(await compareLogits(model, gpu))) process.exitCode = 1;
    await measureSpeed(model, gpu);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

await check().catch(reportRefusal);
