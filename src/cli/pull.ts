import { dirname } from "node:path";
import { Command } from "commander";
import { errorMessage } from "../errors.ts";
import { findVocabulary, pullExport } from "../runtime/find-export.ts";
import { type LoadedSettings, loadSettings } from "../settings/load.ts";
import { listModels } from "../settings/models.ts";
import { readGraph } from "../weights/read-graph.ts";
import { downloadHooks } from "./download-hooks.ts";
import { type CommonFlags, toSettings, withCommonFlags } from "./options.ts";
import { pullPackages } from "./packages.ts";

export const pullCommand = (): Command =>
  withCommonFlags(new Command("pull"))
    .argument("<model>", "an alias, a hub repository or a folder")
    .option("--engine <engine>", "for any but onnx, only the tokenizer and template are fetched")
    .action(async (name: string, flags: CommonFlags) => {
      const [settings] = listModels(
        await loadSettings({ ...toSettings(flags), model: name }, process.env),
        process.env,
      );
      if (settings.engine === "onnx") await pullModel(settings, flags);
      else await pullVocabulary(settings, flags.json === true);
      if (!settings.tools.includes("python")) return;
      // Only a warning, since the model works without the packages.
      await pullPackages(settings).catch((error: unknown) =>
        console.error(`warning: Python's packages were not fetched. ${errorMessage(error)}`),
      );
    });

async function pullModel(settings: LoadedSettings, flags: CommonFlags): Promise<void> {
  const model = await pullExport(settings, downloadHooks(flags.yes));
  await readGraph(model.graphPath);
  const folder = dirname(model.graphPath);
  console.log(flags.json ? JSON.stringify({ model: model.name, folder }) : `${model.name} is ready in ${folder}`);
}

async function pullVocabulary(settings: LoadedSettings, asJson: boolean): Promise<void> {
  const { name, tokenizerPath } = await findVocabulary(settings, true);
  const folder = tokenizerPath === undefined ? null : dirname(tokenizerPath);
  const said = `${name}'s tokenizer is ${folder === null ? "built in" : `ready in ${folder}`}`;
  console.log(asJson ? JSON.stringify({ model: name, folder }) : said);
}
