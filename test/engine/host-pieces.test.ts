import { expect, test, vi } from "vitest";
import { splitSlice } from "../../src/engine/onnx/packed/host/host-pieces.ts";
import { relativeGap } from "../../src/engine/onnx/sampling/logits.ts";
import { packagePath } from "../../src/package-path.ts";
import { convertCheckpoint } from "../../src/weights/convert/convert.ts";
import { temporaryFolder } from "../support/files.ts";
import { decoderOf, prefill } from "../support/models/decoder.ts";

// With this many heads, the smallest cache is cut up as gpt-oss's is at its whole context: 64 x 131,072 = 32,768 x 256.
vi.mock("../../src/engine/onnx/packed/host/host-pieces.ts", async (importOriginal) => {
  const original = await importOriginal();
  return {
    ...original,
    splitSlice: vi.fn((slice, _, stored) => original.splitSlice(slice, { heads: 32_768 }, stored)),
  };
});

test.each(["gpt-oss", "llama"])(
  "%s has the same logits when a slice's attention is cut into pieces",
  async (family) => {
    const folder = temporaryFolder();
    await convertCheckpoint(packagePath(`test/weights/fixtures/${family}`), folder, "fp32");
    const packed = await decoderOf(folder, { contextTokens: 64 });
    const plain = await decoderOf(folder, { contextTokens: 64, batching: false });
    const ids = Array.from({ length: 44 }, (_, at) => (5 + 7 * at) % 32);
    const [, rows] = packed.stepAll([
      { slot: 0, ids: ids.slice(9, 20), pastTokens: 0, rows: 1 },
      { slot: 1, ids, pastTokens: 0, rows: ids.length },
    ]);
    expect(splitSlice.mock.results.at(-1).value.map(({ tokens }) => tokens)).toEqual([8, 8, 8, 8, 8, 4]);
    const gaps = rows.map((row, at) => relativeGap(prefill(plain, 0, ids.slice(0, at + 1)), row));
    expect(Math.max(...gaps)).toBeLessThan(1e-5);
  },
);
