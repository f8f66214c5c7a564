/** The models in the models folder: a hub repository's under OWNER/NAME, and a folder's conversions under local/. */
import { existsSync } from "node:fs";
import { lstat, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { glob } from "tinyglobby";
import { RuntimeError } from "../errors.ts";
import { CONVERSION_PREFIX } from "./conversions.ts";
import { conversionHome } from "./folder.ts";
import { listAliases, type ModelSource, resolveSource } from "./locate.ts";
import { type LockContext, whileLocked } from "./lock.ts";
import { LISTING } from "./pull.ts";

export interface ModelOnDisk {
  /** Its path in the models folder, which `findRemovable` takes too. */
  readonly name: string;
  readonly alias: string | null;
  readonly folder: string;
  readonly bytes: number;
  /** The precisions that it has been converted to. */
  readonly conversions: readonly string[];
  readonly modified: string;
}

const listRepositories = (source: ModelSource): string[] =>
  "repository" in source ? [source.repository, ...(source.export ? [source.export.repository] : [])] : [];

async function listNames(modelsDir: string): Promise<string[]> {
  // Only what a pull or a conversion leaves counts, since the folder that is named may hold a user's own files too.
  const signs = [`*/*/${LISTING}`, `*/*/${CONVERSION_PREFIX}*/*`, "*/*/**/*.????????????.part"];
  const paths = await glob(signs, {
    cwd: modelsDir,
    dot: true,
    deep: 6,
    ignore: [".*/**"],
    followSymbolicLinks: false,
  });
  return [...new Set(paths.map((path) => path.split("/").slice(0, 2).join("/")))].sort();
}

async function describe(modelsDir: string, name: string, aliases: readonly ModelSource[]): Promise<ModelOnDisk> {
  const folder = join(modelsDir, name);
  const paths = await glob("**", { cwd: folder, dot: true, absolute: true, followSymbolicLinks: false });
  const files = await Promise.all([folder, ...paths].map((path) => lstat(path)));
  // A conversion may share a file with its checkpoint, by a hard link.
  const sizes = new Map(files.filter((file) => file.isFile()).map(({ ino, size }) => [ino, size]));
  return {
    name,
    alias: aliases.find((alias) => listRepositories(alias).includes(name))?.name ?? null,
    folder,
    bytes: [...sizes.values()].reduce((sum, size) => sum + size, 0),
    conversions: (await readdir(folder))
      .filter((it) => it.startsWith(CONVERSION_PREFIX))
      .map((it) => it.slice(CONVERSION_PREFIX.length)),
    modified: new Date(Math.max(...files.map(({ mtimeMs }) => mtimeMs))).toISOString(),
  };
}

export async function listOnDisk(modelsDir: string): Promise<ModelOnDisk[]> {
  const aliases = await listAliases();
  return Promise.all((await listNames(modelsDir)).map((name) => describe(modelsDir, name, aliases)));
}

/** Takes a listed name, an alias, or a folder. Of a folder, it removes only the conversions that the runtime made. */
export async function findRemovable(modelsDir: string, name: string): Promise<ModelOnDisk[]> {
  const all = await listOnDisk(modelsDir);
  const listed = all.filter((model) => model.name === name || model.alias === name);
  const source = listed.length === 0 && existsSync(name) ? await resolveSource(name) : undefined;
  const home = source && "folder" in source ? conversionHome(source.folder, modelsDir) : undefined;
  const found = [...listed, ...all.filter(({ folder }) => folder === home)];
  if (found.length > 0) return found;
  const problem = `${modelsDir} holds no model ${JSON.stringify(name)}.`;
  throw new RuntimeError({ code: "model_not_found", problem, remedy: "`runtime list` shows those that it has." });
}

/** Waits for a pull of it that is in progress. */
export const removeModel = ({ folder, name }: ModelOnDisk, context: LockContext): Promise<void> =>
  whileLocked(folder, name, context, () => rm(folder, { recursive: true }));
