/** Conversions lie side by side in a model's folder, one for each recipe. */
import { existsSync } from "node:fs";
import { access, constants } from "node:fs/promises";
import { join } from "node:path";
import { glob } from "tinyglobby";
import { z } from "zod";
import { chooseGraph, type DeviceKind } from "./choose-export.ts";
import { readArchitecture } from "./convert/architecture.ts";
import { checkpointFiles, holdsCheckpoint } from "./convert/checkpoint.ts";
import { convertedSize } from "./convert/convert.ts";
import { GRAPH_FILE } from "./convert/graph-writer.ts";
import { PRECISIONS } from "./convert/precisions.ts";
import { type Precision, type RecipeName, recipeNameFor } from "./convert/recipe.ts";
import { unconvertible, unsupportedModel } from "./errors.ts";
import { type ModelFiles, readModelFiles, readModelJson } from "./model-files.ts";
import type { ModelSize } from "./model-size.ts";

export const CONVERSION_PREFIX: string = "converted-";
export const conversionName = (precision: RecipeName): string => CONVERSION_PREFIX + precision;
const onnxPath = (precision: RecipeName): string => `${conversionName(precision)}/${GRAPH_FILE}`;

export interface GraphChoice {
  readonly graph: string;
  /** Undefined for a published export. */
  readonly precision: RecipeName | undefined;
}

/** A repository or a folder. */
export interface ModelLocation {
  /** Its name in error messages. */
  readonly what: string;
  readonly paths: readonly string[];
  /** The folder that `paths` are relative to. Some may not be downloaded yet. */
  readonly source: string;
  /** Where its conversions go. */
  readonly home: string;
}

export interface Preferences {
  readonly device: DeviceKind;
  /** Whether the engine has its own kernels there. */
  readonly hasKernels?: boolean;
  /** Convert the model's checkpoint, even if it has an export. */
  readonly precision?: Precision;
}

/** False too where config.json has not been fetched yet, or will be refused. */
const hasMxfp4Experts = (source: string): Promise<boolean> =>
  readArchitecture(join(source, "config.json")).then(
    ({ experts }) => experts?.isMxfp4 ?? false,
    () => false,
  );

const isWritable = (folder: string): Promise<boolean> =>
  access(folder, constants.W_OK).then(
    () => true,
    () => false,
  );

/** mxfp4 where it can run, or else the smallest conversion that is there already, or else int4. */
async function defaultPrecision({ paths, source, home }: ModelLocation, preferences: Preferences): Promise<Precision> {
  const isOnDisk = (it: Precision): boolean => existsSync(join(home, onnxPath(recipeNameFor(it, preferences.device))));
  const earlier = PRECISIONS.filter((it) => it !== "mxfp4").find(isOnDisk);
  if (!preferences.hasKernels || !(await hasMxfp4Experts(source))) return earlier ?? "int4";
  if (earlier === undefined) return "mxfp4";
  // An earlier conversion is not given up for one that needs another download, or that cannot be written.
  const hasCheckpoint = checkpointFiles(paths).every((path) => existsSync(join(source, path)));
  return hasCheckpoint && (isOnDisk("mxfp4") || (await isWritable(home))) ? "mxfp4" : earlier;
}

/** Chooses the graph to run: the model's own export if it has one, unless a precision is asked for. */
export async function chooseVariant(place: ModelLocation, preferences: Preferences): Promise<GraphChoice> {
  const { what, paths } = place;
  const { device, precision: asked } = preferences;
  const graph = chooseGraph(paths, device);
  if (graph !== undefined && asked === undefined) return { graph, precision: undefined };
  if (holdsCheckpoint(paths)) {
    const precision = recipeNameFor(asked ?? (await defaultPrecision(place, preferences)), device);
    return { graph: onnxPath(precision), precision };
  }
  const checkpoint = "checkpoint (config.json and model.safetensors)";
  if (graph === undefined)
    throw unsupportedModel(`${what} holds no ONNX export, and no ${checkpoint}`, "Name a model that has either.");
  throw unconvertible(
    `${what} holds an ONNX export, and no ${checkpoint}`,
    "Leave the precision unset, or name the checkpoint that it was made from.",
  );
}

/** Throws, without reading weights, if the model cannot be converted or run. Returns the conversion's size. */
export async function checkConvertible(source: string, precision: RecipeName): Promise<ModelSize> {
  const model = await readArchitecture(join(source, "config.json"));
  const tokenizer = join(source, "tokenizer.json");
  if (!existsSync(tokenizer))
    throw unconvertible("it has no tokenizer.json", "Save its tokenizer beside it with transformers.");
  const { decoder } = await readModelJson(tokenizer, z.object({ decoder: z.object({ type: z.string() }).nullish() }));
  if (decoder?.type !== "ByteLevel")
    throw unconvertible("its tokenizer is not a byte-level BPE", "Use a model whose tokenizer is.");
  return convertedSize(model, precision);
}

/** Conversions by the first release have no tokenizer or configuration of their own, and use those in `home`. */
export const readConversion = async (home: string, precision: RecipeName): Promise<ModelFiles> =>
  readModelFiles(home, onnxPath(precision), await glob(["*", `${conversionName(precision)}/*`], { cwd: home }));
