/** Writes a graph with gpt-oss's operators and seeded random weights. The float16 and float32 forms hold the same ones. */
import { createCipheriv } from "node:crypto";
import { dirname } from "node:path";
import { planDecoder } from "../../src/weights/convert/decoder-graph.ts";
import { banded, floatBand } from "../../src/weights/convert/matrix.ts";
import { RECIPES, recipeNameFor } from "../../src/weights/convert/recipe.ts";
import { product } from "../../src/weights/convert/safetensors.ts";
import { staged } from "../../src/weights/convert/staging.ts";
import { widenHalves } from "../../src/weights/float16.ts";

export const SHAPES = {
  "gpt-oss-20b": {
    layers: 24,
    hidden: 2880,
    heads: 64,
    cacheHeads: 8,
    headSize: 64,
    experts: 32,
    active: 4,
    expertWidth: 2880,
    window: 128,
    vocabulary: 201_088,
  },
  tiny: {
    layers: 4,
    hidden: 128,
    heads: 4,
    cacheHeads: 2,
    headSize: 64,
    experts: 4,
    active: 2,
    expertWidth: 128,
    window: 128,
    vocabulary: 2048,
  },
};

export const MAX_POSITIONS = 16_384;

/** What `--precision int4` gives on a device. */
export const usersRecipe = (device) => RECIPES[recipeNameFor("int4", device)];

/** In that recipe, but for the element type. */
export const writeRandomModel = (path, shape, float, device) =>
  writeRandomConversion(path, shape, { ...usersRecipe(device), float });

export function writeRandomConversion(path, shape, recipe) {
  // A cipher's stream is the quickest seeded source of gigabytes.
  const stream = createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16));
  const bytes = (count) => stream.update(Buffer.alloc(count));

  /** Half-precision numbers within a factor of two of `size`, of either sign unless `isPositive`. */
  function halves(count, size, isPositive = false) {
    const random = bytes(2 * count);
    const values = new Uint16Array(random.buffer, random.byteOffset, count);
    const [kept, exponent] = [isPositive ? 0x03ff : 0x83ff, (Math.floor(Math.log2(size)) + 15) << 10];
    for (let at = 0; at < values.length; at += 1) values[at] = (values[at] & kept) | exponent;
    return widenHalves(values);
  }
  // Random levels spread by about 0.29 of their range. They are drawn as such, which saves rounding billions of floats.
  const matrix = (rows, columns, size) =>
    banded(rows, columns, (_, length) => ({
      floats: () => halves(length * columns, size),
      quantised: ({ bits, blockSize }) => ({
        levels: bytes((length * columns * bits) / 8),
        scales: halves((length * columns) / blockSize, size / (0.29 * 2 ** bits)),
      }),
    }));
  const weights = {
    has: () => true,
    experts: (_, count, rows, columns) => matrix(count * rows, columns, columns ** -0.5),
    tensor(name, dims) {
      const [rows, columns] = [product(dims.slice(0, -1)), dims.at(-1)];
      if (name.endsWith("norm.weight")) return banded(1, columns, () => floatBand(halves(columns, 0.5, true)));
      return matrix(rows, columns, name.endsWith("bias") ? 0.1 : /sinks|embed/.test(name) ? 1 : columns ** -0.5);
    },
  };
  const model = {
    ...shape,
    inner: shape.expertWidth,
    maxPositions: MAX_POSITIONS,
    rope: { rope_type: "default", rope_theta: 150_000 },
    epsilon: 1e-5,
    windows: Array.from({ length: shape.layers }, (_, layer) => (layer % 2 === 0 ? shape.window : undefined)),
    biases: { qkv: true, output: true },
    hasSinks: true,
    experts: { count: shape.experts, active: shape.active, alpha: 1.702, limit: 7 },
  };
  const writer = planDecoder(model, weights, recipe);
  return staged(dirname(path), (staging) => writer.write(staging));
}
