/** Turns a transformers checkpoint into a graph for the engine. */
import { readdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { findMetadataFiles } from "../choose-export.ts";
import { checkFreeDisk } from "../free-disk.ts";
import type { ModelSize } from "../model-size.ts";
import { type Architecture, readArchitecture } from "./architecture.ts";
import { Checkpoint, type Weights } from "./checkpoint.ts";
import { planDecoder } from "./decoder-graph.ts";
import { GRAPH_FILE } from "./graph-writer.ts";
import { banded, type Matrix } from "./matrix.ts";
import { MXFP4_BLOCK, MXFP4_BLOCK_BYTES } from "./mxfp4.ts";
import { RECIPES, type Recipe, type RecipeName } from "./recipe.ts";
import { product, type StoredTensor } from "./safetensors.ts";
import { staged } from "./staging.ts";

export interface ConvertOptions extends Partial<Recipe> {
  onBytes?(doneBytes: number, totalBytes: number): void;
}

/** A model's folder can be moved as a whole, with its conversions in it. */
const linkTarget = (path: string, output: string): string =>
  dirname(resolve(path)) === dirname(resolve(output)) ? join("..", basename(path)) : resolve(path);

/**
 * `output` gets the graph, its weights, and copies of the tokenizer and the configuration: all that the engine needs.
 * For weights that are read in place, it gets links to the checkpoint's files.
 */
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
  const metadata = findMetadataFiles(GRAPH_FILE, await readdir(source));
  await staged(output, async (staging) => {
    await checkFreeDisk(`The ${precision} model`, writer.dataBytes, output);
    // Not copyFile, which would pass on the source's permissions.
    for (const name of metadata)
      await writeFile(join(staging, name), await readFile(join(source, name)), { flush: true });
    for (const path of writer.checkpointFiles) await symlink(linkTarget(path, output), join(staging, basename(path)));
    await writer.write(staging, onBytes);
  });
  // A template that the checkpoint has since dropped would go on overriding its tokenizer's.
  for (const name of findMetadataFiles(GRAPH_FILE, await readdir(output)))
    if (!metadata.includes(name)) await rm(join(output, name));
}

/** The size and the graph of a conversion, before any weight is at hand. */
export function convertedSize(model: Architecture, precision: RecipeName): ModelSize {
  const unread = (rows: number, columns: number): Matrix => banded(rows, columns, () => Promise.reject());
  // In the types that gpt-oss is published in.
  const published = (name: string, dtype: string, shape: readonly number[]): StoredTensor => ({
    name,
    dtype,
    shape,
    path: "model.safetensors",
    offset: 0,
  });
  const shapes: Weights = {
    has: () => false,
    tensor: (name, shape) => ({
      ...unread(product(shape.slice(0, -1)), shape.at(-1) as number),
      stored: { values: published(name, "BF16", shape) },
    }),
    experts: (name, count, rows, columns) => ({
      ...unread(count * rows, columns),
      stored: {
        values: published(`${name}_blocks`, "U8", [count, rows, columns / MXFP4_BLOCK, MXFP4_BLOCK_BYTES]),
        scales: published(`${name}_scales`, "U8", [count, rows, columns / MXFP4_BLOCK]),
      },
    }),
  };
  const { dataBytes, graph } = planDecoder(model, shapes, RECIPES[precision]);
  return { bytes: dataBytes, graph };
}
