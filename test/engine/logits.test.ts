import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tensorValue } from "../../src/weights/convert/graph-builder.ts";
import { readModelFiles } from "../../src/weights/model-files.ts";
import { ELEMENT } from "../../src/weights/onnx-proto.ts";
import { copyOfDemo, DEMO, editedDemo } from "../support/files.ts";
import { CPU, decoderOf, largestGap, prefill } from "../support/models/decoder.ts";
import { attention, VARIANTS } from "../support/models/demo-variants.ts";
import reference from "./fixtures/demo-logits.json";

/** Batched, the cache of a quantised graph is float16. */
const TOLERANCE = 2e-4;
const BATCHED_TOLERANCE = 0.02;
const asExported = (folder) => decoderOf(folder, { batching: false });
const { ids, rows, stride } = reference;
const gapAtEnd = (logits) => largestGap(rows.at(-1).logits, logits, stride);

test.each(Object.entries(VARIANTS).flatMap(([name, edit]) => [false, true].map((on) => [name, on, edit])))(
  "demo's logits equal transformers', past the window too, and after a rewind: %s, batching %s",
  async (_, batching, edit) => {
    const decoder = await decoderOf(editedDemo(edit), { batching });
    expect(decoder.limits.slices).toBe(batching ? 2 : 1);
    let computed = 0;
    for (const { position, logits } of [...rows, rows[6]]) {
      const actual = prefill(decoder, 0, ids.slice(0, position + 1), computed > position ? position - 9 : computed);
      expect(largestGap(logits, actual, stride), `position ${position}`).toBeLessThan(
        batching ? BATCHED_TOLERANCE : TOLERANCE,
      );
      computed = position + 1;
    }
  },
);

test("the builder's export gives transformers' logits behind another sequence, at a draft's positions too", async () => {
  const decoder = await decoderOf(copyOfDemo());
  const { position, logits } = rows[6];
  prefill(decoder, 1, ids.slice(0, position - 1));
  const [, drafted] = decoder.stepAll([
    { slot: 0, ids: ids.slice(-20), pastTokens: 0, rows: 1 },
    { slot: 1, ids: [ids[position - 1], ids[position], 9], pastTokens: position - 1, rows: 3 },
  ]);
  expect(largestGap(logits, drafted[1], stride)).toBeLessThan(BATCHED_TOLERANCE);
});

test("the check sees a model whose window is one token too wide", async () => {
  const widen = (graph) => attention(graph)[0].attributes.find(({ name }) => name === "local_window_size").i++;
  expect(gapAtEnd(prefill(await asExported(editedDemo(widen)), 0, ids))).toBeGreaterThan(10 * TOLERANCE);
});

test.each([1, 7, 128])("the logits are the same in chunks of %i", async (chunkTokens) => {
  expect(gapAtEnd(prefill(await asExported(DEMO), 0, ids, 0, chunkTokens))).toBeLessThan(TOLERANCE);
});

test("a prefix copied over another sequence gives the logits of a cold run", async () => {
  const decoder = await asExported(DEMO);
  prefill(decoder, 0, [...ids.slice(0, 200), ...ids.slice(0, 50)]);
  prefill(decoder, 1, ids.toReversed());
  decoder.copyPrefix(0, 1, 200);
  expect(gapAtEnd(prefill(decoder, 1, ids, 200))).toBeLessThan(TOLERANCE);
});

test("float16 logits are widened", async () => {
  const toHalves = (graph) => {
    graph.nodes.at(-1).outputs = ["wide"];
    graph.nodes.push({
      op: "Cast",
      inputs: ["wide"],
      outputs: ["logits"],
      attributes: [{ name: "to", type: 2, i: ELEMENT.float16 }],
    });
    graph.outputs[0].type.tensor.element = ELEMENT.float16;
  };
  expect(gapAtEnd(prefill(await decoderOf(editedDemo(toHalves)), 0, ids))).toBeLessThan(0.02);
});

test.each([
  [
    "an unknown input",
    (graph) => graph.inputs.push(tensorValue("pixel_values", 1, ["a"])),
    /needs an input "pixel_values"/,
  ],
  ["no mask", (graph) => graph.inputs.splice(1, 1), /no input "attention_mask"/],
  ["no cache", (graph) => graph.inputs.splice(2), /no key-value cache/],
  ["no logits", (graph) => graph.outputs.shift(), /no output "logits"/],
  ["a cache that is not written back", (graph) => graph.outputs.pop(), /would go stale/],
  ["a cache that grows by Concat", (graph) => Object.assign(attention(graph)[0], { op: "Concat" }), /feeds Concat/],
  [
    "a cache whose length is read",
    (graph) => graph.nodes.push({ op: "Shape", inputs: [graph.inputs[2].name], outputs: ["n"] }),
    /also read by Shape/,
  ],
  [
    "a cache the size of the window",
    (graph) => graph.inputs[2].type.tensor.shape.dims.splice(2, 1, { size: 32 }),
    /fixed at 32 positions/,
  ],
  [
    "an operator that onnxruntime lacks",
    (graph) => Object.assign(graph.nodes.at(-1), { op: "Imagined" }),
    /onnxruntime cannot run.*Imagined/,
  ],
])("a graph with %s is refused, with the reason", async (_, edit, message) => {
  await expect(decoderOf(editedDemo(edit))).rejects.toMatchObject({
    code: "model_unsupported",
    message: expect.stringMatching(message),
  });
});

test("experts in the layout of another device are refused, since they would run and give nonsense", async () => {
  const cuda = { device: { ...CPU, kind: "cuda" } };
  await expect(decoderOf(copyOfDemo(), cuda)).rejects.toThrow(/experts are not packed for CUDA/);

  const folder = copyOfDemo();
  const path = join(folder, "genai_config.json");
  writeFileSync(
    path,
    readFileSync(path, "utf8").replace('"provider_options": []', '"provider_options": [{"cuda": {}}]'),
  );
  const { stated } = await readModelFiles(folder, "model.onnx", readdirSync(folder));
  await expect(decoderOf(folder, { stated })).rejects.toThrow(
    /experts are packed for CUDA. Use an export made for cpu/,
  );
});
