/** Turns a transformers checkpoint into a graph for the engine. */
import { readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { metadataOf } from "../choose-export.ts";
import { checkFreeDisk } from "../free-disk.ts";
import type { ModelSize } from "../model-size.ts";
import { type Architecture, readArchitecture } from "./architecture.ts";
import { Checkpoint, type Weights } from "./checkpoint.ts";
import { planDecoder } from "./decoder-graph.ts";
import { GRAPH_FILE } from "./graph-writer.ts";
import { banded, type Matrix } from "./matrix.ts";
import { RECIPES, type Recipe, type RecipeName } from "./recipe.ts";
import { product } from "./safetensors.ts";
import { staged } from "./staging.ts";

export interface ConvertOptions extends Partial<Recipe> {
  onBytes?(doneBytes: number, totalBytes: number): void;
}

/** `output` gets the graph, its weights, and copies of the tokenizer and the configuration: all that the engine needs. */
export async function convertCheckpoint(
  source: string,
  output: string,
  precision: RecipeName,
  { onBytes, ...tuning }: ConvertOptions = {},
): Promise<void> {
  const model = await readArchitecture(join(source, "config.json"));
  const checkpoint = await Checkpoint.open(source);
  const writer = planDecoder(model, checkpoint, { ...RECIPES[precision], ...tuning });
  checkpoint.checkAllUsed();
  const metadata = metadataOf(GRAPH_FILE, await readdir(source));
  await staged(output, async (staging) => {
    await checkFreeDisk(`The ${precision} model`, writer.dataBytes, output);
    // Not copyFile, which would pass on the source's permissions.
    for (const name of metadata)
      await writeFile(join(staging, name), await readFile(join(source, name)), { flush: true });
    await writer.write(staging, onBytes);
  });
  // A template that the checkpoint has since dropped would go on overriding its tokenizer's.
  for (const name of metadataOf(GRAPH_FILE, await readdir(output)))
    if (!metadata.includes(name)) await rm(join(output, name));
}

/** The size and the graph of a conversion, before any weight is at hand. */
export function convertedSize(model: Architecture, precision: RecipeName): ModelSize {
  const unread = (rows: number, columns: number): Matrix => banded(rows, columns, () => Promise.reject());
  const shapes: Weights = {
    has: () => false,
    tensor: (_, shape) => unread(product(shape.slice(0, -1)), shape.at(-1) as number),
    experts: (_, count, rows, columns) => unread(count * rows, columns),
  };
  const { dataBytes, graph } = planDecoder(model, shapes, RECIPES[precision]);
  return { bytes: dataBytes, graph };
}
