/** The tokenizer, template and configuration of a model whose weights are on another machine. */
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { dirname, join, posix } from "node:path";
import { glob } from "tinyglobby";
import { findMetadataFiles } from "./choose-export.ts";
import { unsupportedModel } from "./errors.ts";
import { fetchMissing } from "./fetch-files.ts";
import { listHubOrCache } from "./hub-cache.ts";
import { locateOnDisk, type ModelSource, resolveSource } from "./locate.ts";
import { type ModelFiles, readModelFiles } from "./model-files.ts";
import type { PullContext } from "./pull.ts";

export interface ModelVocabulary extends Omit<ModelFiles, "graphPath" | "tokenizerPath"> {
  /** What API clients call the model. */
  readonly name: string;
  /** Undefined for the built-in o200k_harmony. */
  readonly tokenizerPath: string | undefined;
}

const GPT_OSS: Omit<ModelVocabulary, "name"> = {
  tokenizerPath: undefined,
  stated: { maxPositions: 131_072 },
  ...{ chatTemplate: undefined, templateTokens: {}, endIds: [], sampling: {} },
};

const isGptOss = (repository: string): boolean => /\/gpt-oss-/i.test(repository);

/** No repository's owner begins with a dot, so this is no model's folder. */
const tokenizerFolder = (repository: string, { modelsDir }: PullContext): string =>
  join(modelsDir, ".tokenizers", repository);

/** A made-up graph path beside the topmost tokenizer, since configuration files are looked up from a graph's path. */
function placeholderGraphPath(paths: readonly string[], place: string): string {
  const [path] = paths.filter((it) => posix.basename(it) === "tokenizer.json").sort((a, b) => a.length - b.length);
  if (path !== undefined) return posix.join(posix.dirname(path), "model.onnx");
  const remedy = "Give --model the model's original repository, or a folder with its tokenizer.json and configuration.";
  throw unsupportedModel(`${place} holds no tokenizer.json`, remedy);
}

async function readFolder(folder: string, { name, sampling }: ModelSource): Promise<ModelVocabulary> {
  const paths = await glob("**", { cwd: folder, deep: 3, ignore: ["**/node_modules"] });
  const files = await readModelFiles(folder, placeholderGraphPath(paths, `the folder ${folder}`), paths);
  return { ...files, name, sampling: { ...files.sampling, ...sampling } };
}

/** Undefined if it has to be fetched. */
export async function vocabularyOnDisk(name: string, context: PullContext): Promise<ModelVocabulary | undefined> {
  const source = await resolveSource(name);
  if ("folder" in source) return readFolder(source.folder, source);
  if (isGptOss(source.repository)) return { ...GPT_OSS, name };
  const folder = tokenizerFolder(source.repository, context);
  return existsSync(folder) ? readFolder(folder, source) : locateOnDisk(name, context);
}

/** Fetches a repository's tokenizer, template and configuration if need be. `verify` fetches them afresh. */
export async function locateVocabulary(
  name: string,
  context: PullContext & { readonly verify?: boolean },
): Promise<ModelVocabulary> {
  const source = await resolveSource(name);
  if ("folder" in source) return readFolder(source.folder, source);
  const found = context.verify && !isGptOss(source.repository) ? undefined : await vocabularyOnDisk(name, context);
  if (found !== undefined) return found;

  const { repository } = source;
  const folder = tokenizerFolder(repository, context);
  const areEnough = (cached: readonly string[]): boolean => !existsSync(folder) && cached.includes("tokenizer.json");
  const listing = await listHubOrCache(context.hub, repository, areEnough);
  const paths = listing.map(({ path }) => path);
  const wanted = findMetadataFiles(placeholderGraphPath(paths, `the repository ${repository}`), paths);
  await mkdir(dirname(folder), { recursive: true });
  // The folder appears whole or not at all, so servers that start together need no lock.
  const draft = await mkdtemp(`${folder}.part-`);
  try {
    const files = listing.filter(({ path }) => wanted.includes(path));
    await fetchMissing({ repository, folder: draft, files }, context);
    if (context.verify) await rm(folder, { recursive: true, force: true });
    await rename(draft, folder).catch((error: unknown) => {
      if (!existsSync(folder)) throw error;
    });
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
  return readFolder(folder, source);
}
