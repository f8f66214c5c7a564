import { dirname } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../src/package-path.ts";
import { widenHalves } from "../../src/weights/float16.ts";
import { pull } from "../../src/weights/pull.ts";
import { decoderOf, largestGap, prefill } from "../support/decoder.ts";
import { temporaryFolder } from "../support/files.ts";
import { filesIn, startHub } from "../support/hub.ts";
import config from "./fixtures/llama/config.json";
import expected from "./fixtures/llama/expected.json";

async function pullLlama(convert, changes = {}) {
  const hub = await startHub("a/llama", {
    ...filesIn(packagePath("test/weights/fixtures/llama")),
    "tokenizer.json": Buffer.from("{}"),
    ...changes,
  });
  return dirname(
    (await pull({ repository: "a/llama", convert }, { hub: { url: hub.url }, modelsDir: temporaryFolder() })).graphPath,
  );
}

test.each(["int4", "int8"])("a Llama checkpoint converted to %s gives transformers' logits", async (quantisation) => {
  const logits = prefill(await decoderOf(await pullLlama(quantisation)), 0, expected.ids, 0, 16);
  // The fixture's weights need no rounding, so the gap is that of the 8-bit activations.
  expect(largestGap(expected.logits, logits)).toBeLessThan(0.05 * Math.max(...expected.logits.map(Math.abs)));
});

test("a checkpoint that would be converted wrongly is refused", async () => {
  const scaled = Buffer.from(JSON.stringify({ ...config, rope_scaling: { factor: 8 } }));
  await expect(pullLlama("int8", { "config.json": scaled })).rejects.toThrow(/rope_scaling differs/);
  await expect(pullLlama("int8", { "model.safetensors": Buffer.from("<html>") })).rejects.toThrow(
    /no readable safetensors header/,
  );
});

test("half-precision numbers are widened exactly", () => {
  expect([...widenHalves(Uint16Array.of(0x3c00, 0xc100, 0x7bff, 0x0001, 0xfc00, 0x7e00))]).toEqual([
    1,
    -2.5,
    65504,
    2 ** -24,
    -Infinity,
    NaN,
  ]);
});
