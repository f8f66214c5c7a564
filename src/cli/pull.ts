import { dirname } from "node:path";
import { Command } from "commander";
import { pullExport } from "../find-export.ts";
import { loadSettings } from "../settings/load.ts";
import { readGraph } from "../weights/read-graph.ts";
import { downloadHooks } from "./download-hooks.ts";
import { type CommonFlags, settingsIn, withCommonFlags } from "./options.ts";

export const pullCommand = (): Command =>
  withCommonFlags(new Command("pull"))
    .description("download and convert a model, or check and mend one that is already here")
    .argument("<model>", "an alias, a hub repository or a folder")
    .action(async (name: string, flags: CommonFlags) => {
      const settings = await loadSettings({ ...settingsIn(flags), model: name }, process.env);
      const model = await pullExport(settings, downloadHooks(flags.yes));
      await readGraph(model.graphPath);
      const folder = dirname(model.graphPath);
      console.log(flags.json ? JSON.stringify({ model: model.name, folder }) : `${model.name} is ready in ${folder}`);
    });
