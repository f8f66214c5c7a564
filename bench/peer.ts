/** Our engine beside llama.cpp: the same weights in the same types, the same threads and tokens, in turns. */
import { availableParallelism, cpus } from "node:os";
import { Option, program } from "commander";
import { onDevice } from "../src/engine/onnx/devices/choose.ts";
import { buildKernels } from "../src/engine/onnx/kernels/build.ts";
import { supportedInstructionSets } from "../src/engine/onnx/kernels/instruction-sets.ts";
import { count, json } from "./peer/arguments.ts";
import { HEADER, whole } from "./peer/figures.ts";
import { MODELS, prepareModel } from "./peer/models.ts";
import { ROWS } from "./peer/rows.ts";

process.env.ORT_DISABLE_TELEMETRY = "1";

const someOf = (flags, description, table) =>
  new Option(flags, description).choices(Object.keys(table)).default(Object.keys(table), "all");

const options = program
  .description("Times dist/, so build first. Models are made once, in the user's cache folder.")
  .addOption(someOf("--models <names...>", "the models to run", MODELS))
  .addOption(someOf("--rows <names...>", "the rows to run; agent also gives peak memory", ROWS))
  .option("--repeats <count>", "of prefill and streams; a single stream's decode gets three times as many", count, 5)
  .option("--agent-repeats <count>", "of the agent workload", count, 1)
  .option("--brief", "run the agent workload only with our drafting on and the peer's likeliest settings")
  .option("--threads <count>", "for each side", count, availableParallelism())
  .option("--layers <count>", "of gpt-oss-20b's 24", count, 2)
  .option("--no-kernels", "leave all to onnxruntime's operators; gpt-oss then needs a --recipe without readsInPlace")
  .addOption(
    new Option("--instruction-set <name>", "of our kernels; the quickest by default").choices(
      supportedInstructionSets(),
    ),
  )
  .option("--recipe <json>", 'changes to our recipe, such as {"blockSize":64}', json, {})
  .option("--peer <json...>", "changes to the peer's settings, to try as well", (text, all) => [...all, json(text)], [])
  .parse()
  .opts();

const kernels = options.kernels
  ? await buildKernels({ instructionSet: options.instructionSet })
  : { whyNot: "They are turned off." };
const device = await onDevice("cpu", async (found) => ({ ...found, kernels }));
console.log(`${cpus().length} x ${cpus()[0].model}, ${options.threads} threads, Node ${process.version}.`);
console.log(`Our kernels: ${kernels.instructionSet ?? kernels.whyNot}`);
console.log("Medians, with the range of the repeats. A ratio is our speed, or our memory, over llama.cpp's.");

for (const name of options.models) {
  const model = await prepareModel(name, options);
  const { num_hidden_layers: layers, vocab_size: vocabulary } = model.config;
  console.log(`\n${name}: ${layers} layers, vocabulary ${whole(vocabulary)}\n\n${HEADER}`);
  const bench = { ...options, model, device };
  const results = [];
  for (const row of options.rows) {
    results.push(await ROWS[row](bench));
    console.log(results.at(-1).lines.join("\n"));
  }
  const { release, build } = results[0].theirs.facts;
  const peer = `llama.cpp ${release} loaded ${build}, with ${model.types.layers} layers and a ${model.types.head} head.`;
  console.log(["", ...results.flatMap(({ notes }) => notes), peer].join("\n- "));
}
