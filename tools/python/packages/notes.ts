/** What the model and the operator are told about packages. */
import { listPythonIds, readAdded } from "./lists.ts";
import { nameWheel, type Packages } from "./packages.ts";
import { listModules } from "./site-folders.ts";

/** Also matches where the code caught the error and printed it. */
const FAILED_IMPORT: RegExp = /\bNo module named \S|^ModuleNotFoundError\b/m;
const INSTALLER: RegExp =
  /^[ \t]*[!%](?:pip|conda|uv)|\b(?:pip3?|micropip|conda)\W{1,8}(?:install|list|freeze|show)\b/m;
/** A machine's Python may have hundreds of packages, and these must not be among those left out. */
const MOST_WANTED: readonly string[] = [
  "sympy",
  "mpmath",
  "numpy",
  "scipy",
  "pandas",
  "matplotlib",
  "networkx",
  "sklearn",
  "numba",
  "PIL",
  "openpyxl",
];
const UNLISTED: readonly string[] = ["isympy", "pip", "pkg_resources", "setuptools", "wheel"];
const MAX_NAMES: number = 60;

export const lacksPackage = (code: string, output: string): boolean =>
  FAILED_IMPORT.test(output) || INSTALLER.test(code);

export function describeToModel(packages: Packages): string {
  const ofWheels = packages.wheels.flatMap((wheel) => listModules(packages.locate(wheel)));
  const all = [...ofWheels, ...packages.python.siteFolders.flatMap(listModules)];
  const ordered = new Set([...MOST_WANTED.filter((name) => all.includes(name)), ...all]);
  const names = [...ordered].filter((name) => !UNLISTED.includes(name));
  const more = names.length > MAX_NAMES ? ` and ${names.length - MAX_NAMES} more` : "";
  const stock =
    names.length === 0
      ? "There is only the standard library"
      : `Besides the standard library, you can import: ${names.slice(0, MAX_NAMES).join(", ")}${more}`;
  return `[WARN] No package can be installed here. ${stock}.`;
}

/** One line for each problem, with its remedy. */
export function describeToOperator(packages: Packages): string[] {
  const { packagesDir, added } = packages;
  const missing = packages.missing.map(nameWheel);
  const everAdded = listPythonIds(packagesDir).flatMap((id) => Object.keys(readAdded(packagesDir, id).requirements));
  const elsewhere = [...new Set(everAdded)].filter((name) => !Object.hasOwn(added.requirements, name));
  const lines: string[] = [];
  if (missing.length > 0)
    lines.push(
      `Not downloaded: ${missing.join(", ")}. Run \`runtime packages pull\`, or they are fetched when first needed.`,
    );
  if (packages.prepareMount() === undefined)
    lines.push(`${packagesDir} cannot be written to. Set python.packagesDir to a folder that can.`);
  if (elsewhere.length > 0) lines.push(`Added only for another Python: ${elsewhere.join(", ")}.`);
  return lines;
}
