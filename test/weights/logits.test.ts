import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { findWebGpu } from "../../src/engine/onnx/devices/webgpu.ts";
import { convertCheckpoint } from "../../src/weights/convert/convert.ts";
import { temporaryFolder } from "../support/files.ts";
import { CPU, decoderOf, largestGap, prefill } from "../support/models/decoder.ts";
import { CPU_WITH_KERNELS, TESTS_KERNELS } from "../support/models/kernels.ts";
import { FIXTURES } from "./checkpoints.ts";

/** The largest gap to transformers' logits, as a share of the largest logit, over prefills and single steps. */
async function gapOf(name, precision, options) {
  const { ids, rows } = JSON.parse(readFileSync(join(FIXTURES, name, "expected.json"), "utf8"));
  const folder = temporaryFolder();
  await convertCheckpoint(join(FIXTURES, name), folder, precision);
  const decoder = await decoderOf(folder, { ...options, contextTokens: 64 });
  const gaps = rows.map(({ position, logits }, at) => {
    const actual = prefill(decoder, 0, ids.slice(0, position + 1), at === 0 ? 0 : rows[at - 1].position + 1);
    return largestGap(logits, actual) / Math.max(...logits.map(Math.abs));
  });
  return Math.max(...gaps);
}

describe.each([
  ["cpu", () => CPU, true],
  ["webgpu (needs TEST_WEBGPU and a Vulkan driver)", findWebGpu, process.env.TEST_WEBGPU],
])("on %s", (kind, find, isAtHand) => {
  describe.runIf(isAtHand).each(readdirSync(FIXTURES))(
    "%s gives transformers' logits",
    { timeout: 120_000 },
    (name) => {
      // The fixtures' weights need no rounding, but for MXFP4 at 4 bits. So the gap of an integer form is that of its
      // 8-bit activations. Batched on a GPU, the cache is float16.
      test.each([
        ["fp32", false, 1e-4],
        ["fp32", true, kind === "cpu" ? 1e-4 : 0.02],
        ["fp16", true, 0.02],
        ["int8", true, 0.05],
        ["int4", true, 0.05],
      ])("in %s, batching %s", async (precision, batching, tolerance) => {
        expect(await gapOf(name, precision, { device: find(), batching })).toBeLessThan(tolerance);
      });
    },
  );
});

describe.runIf(TESTS_KERNELS)("with our own kernels (need a C compiler)", () => {
  const device = CPU_WITH_KERNELS;

  test.each(readdirSync(FIXTURES).flatMap((name) => [`${name} int4`, `${name} int8`]))(
    "%s gives transformers' logits",
    async (form) => {
      expect(await gapOf(...form.split(" "), { device })).toBeLessThan(0.05);
    },
  );

  test.each([true, false])("mxfp4 is closer to them than int4 is, with batching %s", async (batching) => {
    const rounded = await gapOf("gpt-oss-mxfp4", "int4", { device: CPU, batching });
    const exact = await gapOf("gpt-oss-mxfp4", "mxfp4", { device, batching });
    expect(exact).toBeLessThan(rounded / 2);
  });
});
