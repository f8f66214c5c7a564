/**
 * All of gpt-oss-20b on our engine and on llama.cpp, and then through `runtime serve`. Two copies do not fit in the
 * memory of a small machine, so they run one after the other, and not in turns as in peer.ts.
 */
import { existsSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Option, program } from "commander";
import { globSync } from "tinyglobby";
import { onDevice } from "../src/engine/onnx/devices/choose.ts";
import { buildKernels } from "../src/engine/onnx/kernels/build.ts";
import { GPT_OSS_20B, TOKENIZER_JSON } from "../test/support/models/random-checkpoint.ts";
import { count, json } from "./peer/arguments.ts";
import { contest } from "./peer/contest.ts";
import { HEADER, line, whole } from "./peer/figures.ts";
import { decodeLoad, PREFILL_TOKENS, replyLoad } from "./peer/loads.ts";
import { prepareModel } from "./peer/models.ts";
import { contestants } from "./peer/rows.ts";
import { wholeRuntime } from "./server.ts";

process.env.ORT_DISABLE_TELEMETRY = "1";

const STEPS = 64;
const warmUp = () => decodeLoad(1, 8, -1);
const PARTS = { engines: compareEngines, starts: compareStarts, serve };

const options = program
  .description("Needs 16 GB of memory, and 30 GB in the user's cache folder. It times dist/, so build first.")
  .addOption(new Option("--parts <names...>").choices(Object.keys(PARTS)).default(Object.keys(PARTS), "all"))
  .option("--checkpoint <folder>", "of gpt-oss, with MXFP4 experts; by default one of random weights", (it) =>
    resolve(it),
  )
  .option("--context <tokens>", "that each side has room for, and that the server fills", count, 8192)
  .option("--repeats <count>", "of a prompt and its reply", count, 2)
  .option("--threads <count>", "for each side", count, availableParallelism())
  .option("--peer <json...>", "changes to the peer's settings, to try as well", (text, all) => [...all, json(text)], [])
  .parse()
  .opts();

const model = await prepareModel("gpt-oss", {
  layers: GPT_OSS_20B.num_hidden_layers,
  recipe: {},
  checkpoint: options.checkpoint,
});
const kernels = await buildKernels();
const device = await onDevice("cpu", async (found) => ({ ...found, kernels }));
console.log(`${cpus().length} x ${cpus()[0].model}, ${options.threads} threads, Node ${process.version}.`);
console.log(`${model.config.num_hidden_layers} layers. Our kernels: ${kernels.instructionSet ?? kernels.whyNot}`);
for (const part of options.parts) await PARTS[part]();

/** The second start finds the files in the page cache, as far as they fit beside what the engine copies out of them. */
async function compareStarts() {
  const sides = contestants("start", { ...options, model, device }, 1, options.context);
  console.log("\n| Loading the model | First time | Again |\n|---|---|---|");
  for (const [name, side] of Object.entries(sides)) {
    const start = async () => `${(await contest({ side }, warmUp, 0)).side.openSeconds.toFixed(1)} s`;
    console.log(`| ${name === "ours" ? "Ours" : `llama.cpp with \`${name}\``} | ${await start()} | ${await start()} |`);
  }
}

async function compareEngines() {
  const loadOf = (repeat) => (repeat < 0 ? warmUp() : replyLoad(repeat, STEPS));
  const outcomes = {};
  for (const [name, side] of Object.entries(contestants("full", { ...options, model, device }, 1, options.context))) {
    Object.assign(outcomes, await contest({ [name]: side }, loadOf, options.repeats));
  }
  const prefillRate = ({ seconds, decodeRate }) => PREFILL_TOKENS / (seconds - STEPS / decodeRate);
  const rows = [
    [`Prefill, ${PREFILL_TOKENS} tokens`, "tok/s", ({ runs }) => runs.map(prefillRate)],
    [`Decode at context ${PREFILL_TOKENS}`, "tok/s", ({ runs }) => runs.map(({ decodeRate }) => decodeRate)],
    ["Peak memory", "GB", ({ peakBytes }) => [peakBytes / 1e9]],
  ];
  const { ours, ...peers } = outcomes;
  for (const [changes, theirs] of Object.entries(peers)) {
    console.log(`\nllama.cpp ${theirs.facts.release} with \`${changes}\`\n\n${HEADER}`);
    for (const [label, unit, of] of rows) console.log(line(label, { ours: of(ours), theirs: of(theirs), unit }));
  }
}

async function serve() {
  const home = mkdtempSync(join(tmpdir(), "peer-full-"));
  try {
    const folder = mkdtempSync(join(home, "checkpoint-"));
    for (const name of globSync("*", { cwd: model.checkpoint }))
      symlinkSync(join(model.checkpoint, name), join(folder, name));
    if (!existsSync(join(folder, "tokenizer.json"))) writeFileSync(join(folder, "tokenizer.json"), TOKENIZER_JSON);
    Object.assign(process.env, { RUNTIME_MODELS_DIR: home, RUNTIME_THREADS: options.threads });

    const first = await wholeRuntime(folder, options.context);
    await first.close();
    const server = await wholeRuntime(folder, options.context);
    const startedMs = performance.now();
    await server.run(options.context - STEPS - 1, STEPS);
    const [seconds, peakBytes] = [(performance.now() - startedMs) / 1000, server.residentBytes()];
    await server.close();
    console.log(
      `\n\`runtime serve\` is ready after ${server.readySeconds.toFixed(1)} s, with the files in the page cache.`,
    );
    console.log(`Its first start, which converts the checkpoint, takes ${first.readySeconds.toFixed(1)} s.`);
    console.log(`A request of ${whole(options.context)} tokens in all takes ${seconds.toFixed(0)} s.`);
    console.log(`Its peak memory is then ${(peakBytes / 1e9).toFixed(2)} GB.`);
  } finally {
    rmSync(home, { recursive: true });
  }
}
