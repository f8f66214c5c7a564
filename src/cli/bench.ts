import { Command } from "commander";
import { BENCH_CONTEXTS, BENCH_STEPS, type Measurement, measure } from "../engine/onnx/measure.ts";
import { OnnxEngine } from "../engine/onnx/onnx-engine.ts";
import { describePlacement, placementOf } from "../engine/onnx/placement.ts";
import { engineOptions, withExport } from "../find-export.ts";
import { loadSettings } from "../settings/load.ts";
import { benchRemote } from "./bench-remote.ts";
import { downloadHooks } from "./download-hooks.ts";
import { type CommonFlags, settingsIn, withModelFlags } from "./options.ts";
import { table } from "./table.ts";

const HEAD: readonly string[] = [
  "context",
  "first token ms",
  "prefill tokens/s",
  "decode tokens/s",
  "bytes in/step",
  "bytes out/step",
];

export const benchCommand = (): Command => withModelFlags(new Command("bench")).action(bench);

async function bench(flags: CommonFlags): Promise<void> {
  const settings = await loadSettings(settingsIn(flags), process.env);
  if (settings.engine !== "onnx") return benchRemote(settings, flags.json === true);
  const { model, engine, placement } = await withExport(
    settings,
    downloadHooks(flags.yes),
    async (files, device, reason) => {
      const started = await OnnxEngine.start({
        ...engineOptions(settings, device),
        // How much drafting gains depends on the text, and these prompts have none.
        ...{ slots: 1, drafting: false },
        graphPath: files.graphPath,
        stated: files.stated,
      });
      return { model: files.name, engine: started, placement: placementOf(device, reason, started.facts) };
    },
  );
  try {
    console.error(describePlacement(placement));
    const steps = Math.min(BENCH_STEPS, engine.contextTokens >> 1);
    const results: Measurement[] = [];
    for (const contextTokens of new Set(
      BENCH_CONTEXTS.map((tokens) => Math.min(tokens, engine.contextTokens - steps - 1)),
    )) {
      console.error(`Measuring a context of ${contextTokens} tokens.`);
      results.push(await measure(engine, contextTokens, steps));
    }
    console.log(flags.json ? JSON.stringify({ model, placement, results }) : table(HEAD, results.map(Object.values)));
  } finally {
    await engine.close();
  }
}
