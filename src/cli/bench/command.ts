import { Command } from "commander";
import { measure } from "../../engine/onnx/measure.ts";
import { OnnxEngine } from "../../engine/onnx/onnx-engine.ts";
import { toPlacement } from "../../engine/onnx/placement.ts";
import { engineOptions, withExport } from "../../runtime/find-export.ts";
import { loadSettings } from "../../settings/load.ts";
import { downloadHooks } from "../download-hooks.ts";
import { type CommonFlags, toSettings, withModelFlags } from "../options.ts";
import { benchContexts } from "./contexts.ts";

const TRAFFIC: readonly string[] = ["bytes in/step", "bytes out/step"];

export const benchCommand = (): Command => withModelFlags(new Command("bench")).action(bench);

async function bench(flags: CommonFlags): Promise<void> {
  // The benchmark runs no tool, so no memory is set aside for sandboxes.
  const settings = await loadSettings({ ...toSettings(flags), tools: [] }, process.env);
  if (settings.engine !== "onnx") return (await import("./remote.ts")).benchRemote(settings, flags.json === true);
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
