import { Command } from "commander";
import { BENCH_CONTEXTS, BENCH_STEPS, measure } from "../engine/onnx/measure.ts";
import { OnnxEngine } from "../engine/onnx/onnx-engine.ts";
import { describePlacement, type Placement, toPlacement } from "../engine/onnx/placement.ts";
import { measureRemote } from "../engine/remote/measure.ts";
import { RuntimeError } from "../errors.ts";
import { createLog } from "../runtime/assemble.ts";
import { connectTokenEngine, remotePlacement } from "../runtime/assemble-remote.ts";
import { engineOptions, withExport } from "../runtime/find-export.ts";
import { type LoadedSettings, loadSettings } from "../settings/load.ts";
import { listModels } from "../settings/models.ts";
import { downloadHooks } from "./download-hooks.ts";
import { type CommonFlags, toSettings, withModelFlags } from "./options.ts";
import { printJson } from "./output.ts";
import { table } from "./table.ts";

const TRAFFIC: readonly string[] = ["bytes in/step", "bytes out/step"];

export const benchCommand = (): Command => withModelFlags(new Command("bench")).action(bench);

async function bench(flags: CommonFlags): Promise<void> {
  // The benchmark runs no tool, so no memory is set aside for sandboxes.
  const [settings] = listModels(await loadSettings({ ...toSettings(flags), tools: [] }, process.env), process.env);
  if (settings.engine !== "onnx") return benchRemote(settings, flags.json === true);
  const { model, engine, placement } = await withExport(
    settings,
    downloadHooks(flags.yes),
    async (files, device, reason) => {
      const started = await OnnxEngine.start({
        ...engineOptions(settings, device),
        // Drafting's gain depends on the text, and these prompts are not real text.
        ...{ slots: 1, drafting: false },
        graphPath: files.graphPath,
        stated: files.stated,
      });
      return { model: files.name, engine: started, placement: toPlacement(device, reason, started.facts) };
    },
  );
  try {
    const benched = { model, placement, moreHeadings: TRAFFIC, measure: measure.bind(undefined, engine) };
    await benchContexts(benched, flags.json === true);
  } finally {
    await engine.close();
  }
}

async function benchRemote(settings: LoadedSettings, asJson: boolean): Promise<void> {
  if (settings.engine === "chat") {
    const problem = "A chat server cannot be given a prompt and an answer of set lengths, so it cannot be timed.";
    throw new RuntimeError({ code: "invalid_setting", problem, remedy: "Use --engine vllm, sglang or llamacpp." });
  }
  const { name, engine, tokenizer } = await connectTokenEngine(settings, createLog(settings.logLevel ?? "silent"));
  try {
    const placement = remotePlacement(settings, engine.contextTokens);
    await measureRemote(engine, tokenizer, 2, 1); // The connection is opened before anything is timed.
    const measure = (tokens: number, steps: number): Promise<object> => measureRemote(engine, tokenizer, tokens, steps);
    await benchContexts({ model: name, placement, moreHeadings: [], measure }, asJson);
  } finally {
    await Promise.all([engine.close(), tokenizer.close()]);
  }
}

interface BenchTarget {
  readonly model: string;
  readonly placement: Placement;
  /** The headings of the figures that `measure` gives after those that every engine has. */
  readonly moreHeadings: readonly string[];
  measure(contextTokens: number, steps: number): Promise<object>;
}

const HEAD: readonly string[] = ["context", "first token ms", "prefill tokens/s", "decode tokens/s"];

/** Measures each of the usual contexts, cut to what the engine holds, and prints the figures. */
async function benchContexts({ model, placement, moreHeadings, measure }: BenchTarget, asJson: boolean): Promise<void> {
  console.error(describePlacement(placement));
  const steps = Math.min(BENCH_STEPS, placement.context_tokens >> 1);
  const results: object[] = [];
  for (const tokens of new Set(BENCH_CONTEXTS.map((it) => Math.min(it, placement.context_tokens - steps - 1)))) {
    console.error(`Measuring a context of ${tokens} tokens.`);
    results.push(await measure(tokens, steps));
  }
  if (asJson) printJson({ model, placement, results });
  else console.log(table([...HEAD, ...moreHeadings], results.map(Object.values)));
}
