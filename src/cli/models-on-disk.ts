/** `runtime list` and `runtime rm`. */
import { Command } from "commander";
import prettyBytes from "pretty-bytes";
import { loadSettings } from "../settings/load.ts";
import { findRemovable, listOnDisk, type ModelOnDisk, removeModel } from "../weights/on-disk.ts";
import { printJson } from "./output.ts";
import { table } from "./table.ts";

interface DiskFlags {
  readonly config?: string;
  readonly json?: boolean;
}

const withDiskFlags = (command: Command): Command =>
  command.option("--config <file>", "a YAML file of settings").option("--json", "print the result as JSON");

const findModelsDir = async ({ config }: DiskFlags): Promise<string> =>
  (await loadSettings({ config }, process.env)).modelsDir;

const toRow = ({ name, alias, conversions, bytes, modified }: ModelOnDisk): string[] => [
  name,
  alias ?? "",
  conversions.join(", "),
  modified.slice(0, 10),
  prettyBytes(bytes),
];

export const listCommand = (): Command =>
  withDiskFlags(new Command("list")).action(async (flags: DiskFlags) => {
    const modelsDir = await findModelsDir(flags);
    const models = await listOnDisk(modelsDir);
    if (flags.json) printJson({ folder: modelsDir, models });
    else if (models.length === 0) console.log(`${modelsDir} holds no models. \`runtime pull MODEL\` fetches one.`);
    else console.log(table(["Model", "Alias", "Converted to", "Changed", "Size"], models.map(toRow), 4));
  });

export const rmCommand = (): Command =>
  withDiskFlags(new Command("rm"))
    .argument("<model...>", "a name or an alias from `runtime list`, or a folder whose conversions are to go")
    .action(async (names: string[], flags: DiskFlags) => {
      const modelsDir = await findModelsDir(flags);
      // A misspelt name is refused before anything is removed.
      const found = await Promise.all(names.map((name) => findRemovable(modelsDir, name)));
      const removed = [...new Map(found.flat().map((model) => [model.name, model])).values()];
      for (const model of removed) {
        await removeModel(model, { onWarning: (message) => console.error(`warning: ${message}`) });
        if (!flags.json) console.log(`Removed ${model.name} (${prettyBytes(model.bytes)}).`);
      }
      if (flags.json) printJson({ removed });
    });
