import { stat } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { glob } from "tinyglobby";
import { parse } from "yaml";
import { z } from "zod";
import { RuntimeError } from "../errors.ts";
import { packagePath } from "../package-path.ts";
import { readText } from "../text-file.ts";
import { chooseGraph, type DeviceKind } from "./choose-export.ts";
import { QUANTISATIONS } from "./convert/llama.ts";
import { unsupportedModel } from "./errors.ts";
import { type ModelFiles, readModelFiles } from "./model-files.ts";
import { findPulled, type PullContext, pull } from "./pull.ts";

/** The hub reserves the three owners that are ruled out here. */
const REPOSITORY: RegExp = /^(?!(?:models|datasets|spaces)\/)\w[\w.-]*\/\w[\w.-]*$/;

const sampling = z.strictObject({ temperature: z.number(), topP: z.number(), topK: z.int() }).partial().optional();
const ALIAS = z.union([
  z.strictObject({ folder: z.string().transform(packagePath), sampling }),
  z.strictObject({ repository: z.string().regex(REPOSITORY), convert: z.enum(QUANTISATIONS).optional(), sampling }),
]);

export type Source = z.infer<typeof ALIAS> & { readonly name: string };

export interface LocatedModel extends ModelFiles {
  /** What API clients call it. */
  readonly name: string;
}

export async function sourceOf(name: string): Promise<Source> {
  const aliases = z.record(z.string(), ALIAS).parse(parse(await readText(packagePath("config/models.yaml"))));
  const alias = Object.hasOwn(aliases, name) ? aliases[name] : undefined;
  if (alias !== undefined) return { ...alias, name };
  if ((await stat(name).catch(() => undefined))?.isDirectory()) {
    return { folder: resolve(name), name: basename(resolve(name)) };
  }
  if (REPOSITORY.test(name)) return { repository: name, name };
  throw new RuntimeError({
    code: "model_not_found",
    problem: `There is no model or folder ${JSON.stringify(name)}.`,
    remedy: `Use ${Object.keys(aliases).join(", ")}, a hub repository as OWNER/NAME, or a folder with an ONNX export.`,
  });
}

async function readFolder(folder: string, device: DeviceKind): Promise<ModelFiles> {
  const paths = await glob("**", { cwd: folder, deep: 3, ignore: ["**/node_modules"] });
  const graph = chooseGraph(paths, device);
  if (graph === undefined) throw unsupportedModel(`the folder ${folder} holds no .onnx file`);
  return readModelFiles(folder, graph, paths);
}

const named = (files: ModelFiles, source: Source): LocatedModel => ({
  ...files,
  name: source.name,
  sampling: { ...files.sampling, ...source.sampling },
});

/** Finds a model by alias, folder or repository, and pulls it if need be. `verify` checks a pulled one against the hub. */
export async function locateModel(name: string, context: PullContext & { verify?: boolean }): Promise<LocatedModel> {
  const source = await sourceOf(name);
  const files =
    "folder" in source
      ? await readFolder(source.folder, context.device)
      : ((context.verify ? undefined : await findPulled(source, context)) ?? (await pull(source, context)));
  return named(files, source);
}

/** Like `locateModel`, but never asks the hub. */
export async function locateOnDisk(name: string, context: PullContext): Promise<LocatedModel | undefined> {
  const source = await sourceOf(name);
  const files = await ("folder" in source ? readFolder(source.folder, context.device) : findPulled(source, context));
  return files && named(files, source);
}
