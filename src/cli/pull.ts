import { dirname } from "node:path";
import { Command } from "commander";
import { loadSettings } from "../settings/load.ts";
import { hubFrom } from "../weights/hub.ts";
import { locateModel } from "../weights/locate.ts";
import { readGraph } from "../weights/read-graph.ts";
import { downloadHooks } from "./download-hooks.ts";
import { type CommonFlags, settingsIn, withCommonFlags } from "./options.ts";

export const pullCommand = (): Command =>
  withCommonFlags(new Command("pull"))
    .description("download a model, or check and mend one that is already here")
    .argument("<model>", "an alias or a hub repository")
    .action(async (name: string, flags: CommonFlags) => {
      const { modelsDir } = await loadSettings(settingsIn(flags), process.env);
      const model = await locateModel(name, {
        ...downloadHooks(flags.yes),
        modelsDir,
        hub: hubFrom(process.env),
        verify: true,
      });
      await readGraph(model.graphPath);
      const folder = dirname(model.graphPath);
      console.log(flags.json ? JSON.stringify({ model: model.name, folder }) : `${model.name} is ready in ${folder}`);
    });
