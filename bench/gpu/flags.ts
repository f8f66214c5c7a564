import { tmpdir } from "node:os";
import { Command, InvalidArgumentError, Option } from "commander";
import { BENCH_CONTEXTS, BENCH_STEPS } from "../../src/engine/onnx/measure.ts";
import { MAX_POSITIONS, SHAPES } from "./random-model.ts";

const MAX_CONTEXT_TOKENS = MAX_POSITIONS - 2 * BENCH_STEPS;
const MAX_LAYERS = 1000;
/** 1 says that the logits differ, or that the check could not run. */
const BAD_USAGE = 2;

function wholeNumber(text, most) {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= most) return Number(text);
  throw new InvalidArgumentError(`${JSON.stringify(text)} is not a whole number from 1 to ${most}.`);
}

/** The GPU check's command line. Exits after the help, or a mistake. */
export function readFlags() {
  const { shape, layers, ...flags } = new Command("check")
    .description("compare a GPU's logits with the CPU's, then measure its speed, on random weights")
    .addOption(new Option("--device <device>", "the GPU's provider").choices(["webgpu", "cuda"]).default("webgpu"))
    .addOption(new Option("--shape <shape>", "the model's shape").choices(Object.keys(SHAPES)).default("gpt-oss-20b"))
    .option("--layers <count>", "how many layers to measure (default: all)", (text) => wholeNumber(text, MAX_LAYERS))
    .option(
      "--contexts <list>",
      "the contexts to measure, in tokens, with commas between",
      (list) => list.split(",").map((text) => wholeNumber(text, MAX_CONTEXT_TOKENS)),
      BENCH_CONTEXTS,
    )
    .option("--folder <dir>", "an existing folder for the weights", tmpdir())
    .exitOverride(({ exitCode }) => process.exit(exitCode && BAD_USAGE))
    .parse()
    .opts();
  return { ...flags, shapeName: shape, shape: { ...SHAPES[shape], ...(layers && { layers }) } };
}
