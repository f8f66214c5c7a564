import { readdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { z } from "zod";
import { damagedModel, unconvertible } from "../errors.ts";
import { readModelJson } from "../model-files.ts";
import { banded, floatBand, type Matrix, stacked, transposed } from "./matrix.ts";
import { MXFP4_BLOCK, MXFP4_BLOCK_BYTES, mxfp4Band, readExponents } from "./mxfp4.ts";
import { FLOAT_DTYPES, listTensors, product, readBytes, readFloats, type StoredTensor } from "./safetensors.ts";

const INDEX_FILE: string = "model.safetensors.index.json";
const INDEX = z.object({
  weight_map: z.record(
    z.string(),
    z.string().refine((name) => name === basename(name), "expected a file beside the index"),
  ),
});
/** Older checkpoints store the rotary frequencies, which follow from the configuration. */
const DERIVED: RegExp = /\.rotary_emb\.inv_freq$/;

/** transformers' files, among the relative paths of a repository or folder. Copies in other layouts are left out. */
export const checkpointFiles = (paths: readonly string[]): string[] =>
  paths.filter((path) => /^model[^/]*\.safetensors$/.test(path) || path === INDEX_FILE);

export const holdsCheckpoint = (paths: readonly string[]): boolean =>
  paths.includes("config.json") && checkpointFiles(paths).length > 0;

/** A model's weights, by transformers' names. */
export interface Weights {
  has(name: string): boolean;
  /** The last dimension makes the columns, and the others the rows. */
  tensor(name: string, shape: readonly number[]): Matrix;
  /** The matrices of all the experts, one below the other. */
  experts(name: string, count: number, rows: number, columns: number): Matrix;
}

/** The safetensors files of a folder. Asking for a weight checks its type and shape, and reads nothing yet. */
export class Checkpoint implements Weights {
  readonly #folder: string;
  readonly #tensors: ReadonlyMap<string, StoredTensor>;
  readonly #unused: Set<string>;

  static async open(folder: string): Promise<Checkpoint> {
    const present = checkpointFiles(await readdir(folder));
    if (present.length === 0)
      throw unconvertible(`the folder ${folder} holds no model.safetensors, whole or in shards`);
    // As in transformers, a whole file comes before an index.
    const files = present.includes("model.safetensors")
      ? ["model.safetensors"]
      : present.includes(INDEX_FILE)
        ? new Set(Object.values((await readModelJson(join(folder, INDEX_FILE), INDEX)).weight_map))
        : present;
    const tensors = new Map<string, StoredTensor>();
    for (const file of files) {
      for (const [name, tensor] of await listTensors(join(folder, file))) {
        const earlier = tensors.get(name);
        if (earlier !== undefined)
          throw damagedModel(tensor.path, `holds ${name}, and so does ${basename(earlier.path)}`);
        tensors.set(name, tensor);
      }
    }
    return new Checkpoint(folder, tensors);
  }

  private constructor(folder: string, tensors: ReadonlyMap<string, StoredTensor>) {
    this.#folder = folder;
    this.#tensors = tensors;
    this.#unused = new Set([...tensors.keys()].filter((name) => !DERIVED.test(name)));
  }

  has(name: string): boolean {
    return this.#tensors.has(name);
  }

  tensor(name: string, shape: readonly number[]): Matrix {
    const stored = this.#take(name, shape, FLOAT_DTYPES);
    const columns = shape.at(-1) as number;
    const matrix = banded(product(shape) / columns, columns, async (row, rows) =>
      floatBand(await readFloats(stored, row * columns, rows * columns)),
    );
    return { ...matrix, stored: { values: stored } };
  }

  experts(name: string, count: number, rows: number, columns: number): Matrix {
    if (this.has(`${name}_blocks`)) return this.#mxfp4(name, count, rows, columns);
    // Float experts are stored with a column for each output, so one expert is the least that can be read.
    const stored = this.#take(name, [count, columns, rows], FLOAT_DTYPES);
    const expertAt = (_: unknown, expert: number): Matrix => ({
      rows,
      columns,
      async *bands() {
        yield floatBand(transposed(await readFloats(stored, expert * rows * columns, rows * columns), rows));
      },
    });
    return stacked(Array.from({ length: count }, expertAt));
  }

  /** A weight that the graph has no place for means that the graph would compute something else. */
  checkAllUsed(): void {
    const [name] = this.#unused;
    if (name !== undefined) throw unconvertible(`it has a tensor ${name} that its config.json does not account for`);
  }

  #mxfp4(name: string, count: number, rows: number, columns: number): Matrix {
    const blocks = columns / MXFP4_BLOCK;
    const codes = this.#take(`${name}_blocks`, [count, rows, blocks, MXFP4_BLOCK_BYTES], ["U8"]);
    const scales = this.#take(`${name}_scales`, [count, rows, blocks], ["U8"]);
    const matrix = banded(count * rows, columns, async (row, length) => {
      const exponents = await readExponents(scales, row * blocks, length * blocks);
      return mxfp4Band(await readBytes(codes, (row * columns) / 2, (length * columns) / 2), exponents);
    });
    return { ...matrix, stored: { values: codes, scales } };
  }

  #take(name: string, shape: readonly number[], dtypes: readonly string[]): StoredTensor {
    const tensor = this.#tensors.get(name);
    if (tensor === undefined)
      throw damagedModel(
        join(this.#folder, "model*.safetensors"),
        `has no tensor ${name}, which config.json calls for`,
      );
    if (!dtypes.includes(tensor.dtype))
      throw unconvertible(`its tensor ${name} is stored as ${tensor.dtype}, not ${dtypes.join(" or ")}`);
    if (String(tensor.shape) !== String(shape))
      throw damagedModel(tensor.path, `has ${name} of shape [${tensor.shape}], where config.json calls for [${shape}]`);
    this.#unused.delete(name);
    return tensor;
  }
}
