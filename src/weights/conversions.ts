/** Conversions lie side by side in a model's folder, one for each recipe. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { glob } from "tinyglobby";
import { z } from "zod";
import { chooseGraph, type DeviceKind } from "./choose-export.ts";
import { readArchitecture } from "./convert/architecture.ts";
import { holdsCheckpoint } from "./convert/checkpoint.ts";
import { convertedSize } from "./convert/convert.ts";
import { GRAPH_FILE } from "./convert/graph-writer.ts";
import { PRECISIONS } from "./convert/precisions.ts";
import { type Precision, type RecipeName, recipeNameFor } from "./convert/recipe.ts";
import { unconvertible, unsupportedModel } from "./errors.ts";
import { type ModelFiles, readModelFiles, readModelJson } from "./model-files.ts";
import type { ModelSize } from "./model-size.ts";

export const conversionName = (precision: RecipeName): string => `converted-${precision}`;
const graphOf = (precision: RecipeName): string => `${conversionName(precision)}/${GRAPH_FILE}`;

export interface Choice {
  readonly graph: string;
  /** Undefined for a published export. */
  readonly precision: RecipeName | undefined;
}

/**
 * What to run of a repository or folder that holds `paths`, and whose conversions go in `home`. With no precision asked
 * for, that is its export, or else a conversion that is there already, or else int4.
 */
export function choose(
  what: string,
  paths: readonly string[],
  home: string,
  device: DeviceKind,
  asked: Precision | undefined,
): Choice {
  const graph = chooseGraph(paths, device);
  if (graph !== undefined && asked === undefined) return { graph, precision: undefined };
  if (holdsCheckpoint(paths)) {
    const isOnDisk = (it: Precision): boolean => existsSync(join(home, graphOf(recipeNameFor(it, device))));
    const precision = recipeNameFor(asked ?? PRECISIONS.find(isOnDisk) ?? "int4", device);
    return { graph: graphOf(precision), precision };
  }
  const checkpoint = "checkpoint (config.json and model.safetensors)";
  if (graph === undefined)
    throw unsupportedModel(`${what} holds no ONNX export, and no ${checkpoint}`, "Name a model that has either.");
  throw unconvertible(
    `${what} holds an ONNX export, and no ${checkpoint}`,
    "Leave the precision unset, or name the checkpoint that it was made from.",
  );
}

/** Refuses what could not be converted or then not be run, without its weights. Returns the conversion's size. */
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
  readModelFiles(home, graphOf(precision), await glob(["*", `${conversionName(precision)}/*`], { cwd: home }));
