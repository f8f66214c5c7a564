/** Decode speed and memory of the whole runtime on `small`, beside two bare loops over the same graph. */
import { statSync } from "node:fs";
import { cpus } from "node:os";
import { setTimeout } from "node:timers/promises";
import { readSignature } from "../src/engine/onnx/signature.ts";
import { withExport } from "../src/runtime/find-export.ts";
import { loadSettings } from "../src/settings/load.ts";
import { readGraph } from "../src/weights/read-graph.ts";
import { bareLoop, javascriptBinding } from "./runs.ts";
import { wholeRuntime } from "./server.ts";

process.env.ORT_DISABLE_TELEMETRY = "1";
const CONTEXTS = [128, 2048];
const STEPS = 48;
const REPEATS = 9;
const CAPACITY = CONTEXTS.at(-1) + 2 * STEPS;

const settings = await loadSettings({ model: "small", device: "cpu" }, process.env);
const [files, device] = await withExport(settings, {}, async (...found) => found);
const runners = {
  runtime: await wholeRuntime("small", CAPACITY),
  bare: await bareLoop(files, device, CAPACITY),
  binding: await javascriptBinding(files),
};

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const spread = (values) =>
  `${median(values).toFixed(2)} (${Math.min(...values).toFixed(2)} to ${Math.max(...values).toFixed(2)})`;

const table = {};
for (const context of CONTEXTS) {
  const rates = { runtime: [], bare: [], binding: [] };
  // The first pass prefills and warms up, and is not counted.
  for (let repeat = -1; repeat < REPEATS; repeat += 1) {
    for (const [name, runner] of Object.entries(runners)) {
      await setTimeout(300); // onnxruntime's threads spin for a while after a step.
      const seconds = await runner.run(context, STEPS);
      if (repeat >= 0) rates[name].push(STEPS / seconds);
    }
  }
  const against = (name) => spread(rates.runtime.map((rate, repeat) => rate / rates[name][repeat]));
  table[`context ${context}`] = {
    ...Object.fromEntries(
      Object.entries(rates).map(([name, values]) => [`${name} tok/s`, Number(median(values).toFixed(1))]),
    ),
    "runtime / bare": against("bare"),
    "runtime / binding": against("binding"),
  };
}

const { cache } = readSignature(await readGraph(files.graphPath), files.stated);
const megabytes = (bytes) => Math.round(bytes / 1e6);
const resident = megabytes(runners.runtime.residentBytes());
const weights = megabytes(statSync(`${files.graphPath}.data`).size);
const cached = megabytes(cache.reduce((sum, { heads, headSize }) => sum + heads * headSize * 2 * CAPACITY, 0));
for (const runner of Object.values(runners)) await runner.close();

console.log(
  `${cpus().length} x ${cpus()[0].model}, Node ${process.version}. Medians of ${REPEATS} alternating runs of ${STEPS} steps.`,
);
console.table(table);
console.log(
  `Server memory: ${resident} MB = weights ${weights} + cache ${cached} + the rest ${resident - weights - cached}.`,
);
