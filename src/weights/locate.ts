import { stat } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { parse } from "yaml";
import { z } from "zod";
import { RuntimeError } from "../errors.ts";
import { packagePath } from "../package-path.ts";
import { readText } from "../text-file.ts";
import { DEVICE_KINDS } from "./choose-export.ts";
import { PRECISIONS } from "./convert/precisions.ts";
import { openFolder } from "./folder.ts";
import type { ModelFiles } from "./model-files.ts";
import { findPulled, type HubModel, type Pullable, type PullContext, pull } from "./pull.ts";

/** The hub reserves the three owners that are ruled out here. */
const REPOSITORY: RegExp = /^(?!(?:models|datasets|spaces)\/)\w[\w.-]*\/\w[\w.-]*$/;

const sampling = z.strictObject({ temperature: z.number(), topP: z.number(), topK: z.int() }).partial().optional();
const repository = z.string().regex(REPOSITORY);
/** A published export of the repository's checkpoint, and the devices that it is downloaded for. */
const EXPORT = z.strictObject({ repository, devices: z.array(z.enum(DEVICE_KINDS)) });
const ALIAS = z.union([
  z.strictObject({ folder: z.string().transform(packagePath), sampling }),
  z.strictObject({ repository, convert: z.enum(PRECISIONS).optional(), export: EXPORT.optional(), sampling }),
]);

export type ModelSource = z.infer<typeof ALIAS> & { readonly name: string };

export interface LocatedModel extends ModelFiles {
  /** What API clients call it. */
  readonly name: string;
}

export async function listAliases(): Promise<ModelSource[]> {
  const aliases = z.record(z.string(), ALIAS).parse(parse(await readText(packagePath("config/models.yaml"))));
  return Object.entries(aliases).map(([name, alias]) => ({ ...alias, name }));
}

export async function resolveSource(name: string): Promise<ModelSource> {
  const aliases = await listAliases();
  const alias = aliases.find((each) => each.name === name);
  if (alias !== undefined) return alias;
  if ((await stat(name).catch(() => undefined))?.isDirectory()) {
    return { folder: resolve(name), name: basename(resolve(name)) };
  }
  if (REPOSITORY.test(name)) return { repository: name, name };
  throw new RuntimeError({
    code: "model_not_found",
    problem: `There is no model or folder ${JSON.stringify(name)}.`,
    remedy: `Use ${aliases.map((each) => each.name).join(", ")}, a hub repository as OWNER/NAME, or a folder with a checkpoint or an ONNX export.`,
  });
}

const openRepository = (model: HubModel, context: PullContext): Pullable => ({
  find: () => findPulled(model, context),
  pull: () => pull(model, context),
});

async function open(source: ModelSource, context: PullContext): Promise<Pullable> {
  if ("folder" in source) return openFolder(source.folder, context);
  const main = openRepository(source, context);
  // Only a checkpoint can be given a precision.
  if (source.export === undefined || context.precision !== undefined) return main;
  const published = openRepository(source.export, context);
  if (source.export.devices.includes(context.device)) return published;
  // A published export that is already on disk is used until the user pulls the checkpoint, to save a download.
  return { find: async () => (await main.find()) ?? published.find(), pull: main.pull };
}

const withSourceSettings = (files: ModelFiles, source: ModelSource): LocatedModel => ({
  ...files,
  name: source.name,
  sampling: { ...files.sampling, ...source.sampling },
});

/** Finds a model by alias, folder or repository, and pulls it if need be. */
export async function locateModel(name: string, context: PullContext): Promise<LocatedModel> {
  const source = await resolveSource(name);
  const model = await open(source, context);
  return withSourceSettings((context.verify ? undefined : await model.find()) ?? (await model.pull()), source);
}

/** Like `locateModel`, but never asks the hub, and converts nothing. */
export async function locateOnDisk(name: string, context: PullContext): Promise<LocatedModel | undefined> {
  const source = await resolveSource(name);
  const files = await (await open(source, context)).find();
  return files && withSourceSettings(files, source);
}
