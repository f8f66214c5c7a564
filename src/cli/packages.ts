import { Command } from "commander";
import { chooseSandbox } from "../../tools/python/choose.ts";
import { findEmbedded } from "../../tools/python/embedded.ts";
import { addPackages, removePackages } from "../../tools/python/packages/change.ts";
import { nameWheel, type Packages } from "../../tools/python/packages/packages.ts";
import type { SandboxKind } from "../../tools/python/settings.ts";
import { parseWheelName } from "../../tools/wheels/compatibility.ts";
import { normalizeName } from "../../tools/wheels/requirement.ts";
import { errorMessage, RuntimeError } from "../errors.ts";
import { type LoadedSettings, loadSettings } from "../settings/load.ts";
import { printJson } from "./output.ts";
import { table } from "./table.ts";

interface PackageFlags {
  readonly config?: string;
  readonly json?: boolean;
}

const NEVER: AbortSignal = new AbortController().signal;

const findSandbox = (settings: LoadedSettings): Promise<SandboxKind> => chooseSandbox(settings.python, NEVER);

/** Downloads the packages that the sandbox lacks, and prepares them so that their first import is fast. */
export async function pullPackages(settings: LoadedSettings): Promise<void> {
  const { packages, optimize } = await findSandbox(settings);
  const missing = packages.missing.map(nameWheel);
  if (missing.length > 0) console.error(`Fetching ${missing.join(", ")} for Python.`);
  await packages.installMissing();
  await optimize();
}

/** Adds the packages to the embedded sandbox too, if it can, since `auto` may fall back to it. */
async function add(settings: LoadedSettings, wanted: readonly string[]): Promise<void> {
  const { packages } = await findSandbox(settings);
  await addPackages(packages, wanted);
  const embedded = findEmbedded(settings.python, NEVER).packages;
  if (embedded.python.id !== packages.python.id)
    await addPackages(embedded, wanted).catch((error: unknown) =>
      console.error(
        `Added to the native sandbox, which is in use, and not to the embedded one. ${errorMessage(error)}`,
      ),
    );
  // Only the default packages can be missing now, and their first import retries the download.
  await pullPackages(settings).catch((error: unknown) => console.error(errorMessage(error)));
}

async function remove(settings: LoadedSettings, names: readonly string[]): Promise<void> {
  const both = [await findSandbox(settings), findEmbedded(settings.python, NEVER)].map(({ packages }) => packages);
  const wasAdded = (name: string): boolean =>
    both.some(({ added }) => Object.hasOwn(added.requirements, normalizeName(name)));
  const unknown = names.find((name) => !wasAdded(name));
  if (unknown !== undefined)
    throw new Error(`${unknown} was not added. \`runtime packages list\` shows those that were.`);
  for (const packages of both) await removePackages(packages, names);
}

function show(packages: Packages, asJson: boolean): void {
  const { python, added, installed } = packages;
  const rows = packages.wheels.map((wheel) => {
    const name = nameWheel(wheel);
    const source = Object.hasOwn(added.requirements, name)
      ? "added"
      : added.wheels.includes(wheel)
        ? "dependency"
        : "default";
    const version = parseWheelName(wheel.filename)?.version ?? "";
    return { name, version, source, downloaded: installed.includes(wheel), ...wheel };
  });
  if (asJson) {
    printJson(rows);
    return;
  }
  const own = python.siteFolders.length > 0 ? ", besides its own packages" : "";
  console.log(`The sandbox's Python ${python.version} has ${rows.length === 0 ? "nothing" : "these"}${own}.`);
  const cells = rows.map(({ name, version, source, downloaded }) => [name, version, source, downloaded ? "yes" : "no"]);
  if (rows.length > 0) console.log(table(["name", "version", "source", "downloaded"], cells));
}

async function changeAndShow(
  { config, json }: PackageFlags,
  change?: (settings: LoadedSettings) => Promise<void>,
): Promise<void> {
  const settings = await loadSettings({ config }, process.env);
  try {
    await change?.(settings);
    show((await findSandbox(settings)).packages, json === true);
  } catch (error) {
    throw new RuntimeError({ code: "packages_failed", problem: errorMessage(error) });
  }
}

export function packagesCommand(): Command {
  const packages = new Command("packages");
  const subcommand = (name: string, description: string): Command =>
    packages
      .command(name)
      .description(description)
      .option("--config <file>", "a YAML file of settings")
      .option("--json", "print the result as JSON");
  subcommand("list", "list the default packages and the added ones").action((flags: PackageFlags) =>
    changeAndShow(flags),
  );
  subcommand("pull", "download those that are missing").action((flags: PackageFlags) =>
    changeAndShow(flags, pullPackages),
  );
  subcommand("add", "add packages, with all that they need; a running server sees them after a restart")
    .argument("<package...>", 'a name, a name with versions such as "scipy<1.14", or a .whl file')
    .action((wanted: string[], flags: PackageFlags) => changeAndShow(flags, (settings) => add(settings, wanted)));
  subcommand("remove", "remove added packages, with what only they need")
    .argument("<name...>")
    .action((names: string[], flags: PackageFlags) => changeAndShow(flags, (settings) => remove(settings, names)));
  return packages;
}
