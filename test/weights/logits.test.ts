import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { findWebGpu } from "../../src/engine/onnx/devices/webgpu.ts";
import { packagePath } from "../../src/package-path.ts";
import { convertCheckpoint } from "../../src/weights/convert/convert.ts";
import { CPU, decoderOf, largestGap, prefill } from "../support/decoder.ts";
import { temporaryFolder } from "../support/files.ts";

const FIXTURES = packagePath("test/weights/fixtures");

/** The largest gap to transformers' logits, as a share of the largest logit, over prefills and single steps. */
async function gapOf(name, precision, device, tuning) {
  const { ids, rows } = JSON.parse(readFileSync(join(FIXTURES, name, "expected.json"), "utf8"));
  const folder = temporaryFolder();
  await convertCheckpoint(join(FIXTURES, name), folder, precision, tuning);
  const decoder = await decoderOf(folder, { device, contextTokens: 64 });
  const gaps = rows.map(({ position, logits }, at) => {
    const actual = prefill(decoder, 0, ids.slice(0, position + 1), at === 0 ? 0 : rows[at - 1].position + 1);
    return largestGap(logits, actual) / Math.max(...logits.map(Math.abs));
  });
  return Math.max(...gaps);
}

describe.each([
  ["the CPU", () => CPU, true],
  ["WebGPU (needs TEST_WEBGPU and a Vulkan driver)", findWebGpu, process.env.TEST_WEBGPU],
])("on %s", (_, find, isAtHand) => {
  describe.runIf(isAtHand).each(readdirSync(FIXTURES))(
    "%s gives transformers' logits",
    { timeout: 120_000 },
    (name) => {
      // The fixtures' weights need no rounding, so the gap of an integer form is that of its 8-bit activations.
      test.each([
        ["fp32", 1e-4],
        ["fp16", 0.02],
        ["int8", 0.05],
        ["int4", 0.05],
      ])("in %s", async (precision, tolerance) => {
        expect(await gapOf(name, precision, find())).toBeLessThan(tolerance);
      });
    },
  );
});
