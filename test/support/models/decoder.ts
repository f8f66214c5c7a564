import { join } from "node:path";
import { onTestFinished } from "vitest";
import { loadDecoder } from "../../../src/engine/onnx/load.ts";
import { copyAsFloats } from "../../../src/engine/onnx/sampling/logits.ts";

export const CPU = { kind: "cpu", name: "the CPU", isSoftware: false, memoryBytes: 8e9 };

export const engineOptions = (folder) => ({
  graphPath: join(folder, "model.onnx"),
  stated: { headSize: 32 },
  device: CPU,
  slots: 2,
  contextTokens: 512,
  threads: 1,
});

export async function decoderOf(folder, options = {}) {
  const loaded = await loadDecoder({ ...engineOptions(folder), ...options });
  onTestFinished(() => loaded.close());
  return loaded.decoder;
}

/** Computes `ids[from..]` in chunks, and returns a copy of the last logits. */
export function prefill(decoder, slot, ids, from = 0, chunkTokens = decoder.chunkTokens) {
  let logits = null;
  for (let at = from; at < ids.length; at += chunkTokens)
    logits = decoder.step(slot, ids.slice(at, at + chunkTokens), at);
  return [...copyAsFloats(logits)];
}

export const largestGap = (expected, actual, stride = 1) =>
  Math.max(...expected.map((value, at) => Math.abs(value - actual[at * stride])));
