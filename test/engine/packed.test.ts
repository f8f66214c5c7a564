/** The packed graph against the same export run as it is, which transformers' logits have been checked against. */
import { copyFileSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { findWebGpu } from "../../src/engine/onnx/devices/webgpu.ts";
import { loadDecoder } from "../../src/engine/onnx/load.ts";
import { BlockTable } from "../../src/engine/onnx/packed/block-table.ts";
import { copyAsFloats, relativeGap } from "../../src/engine/onnx/sampling/logits.ts";
import { Session } from "../../src/engine/onnx/session.ts";
import { packagePath } from "../../src/package-path.ts";
import { convertCheckpoint } from "../../src/weights/convert/convert.ts";
import { asBytes } from "../../src/weights/convert/graph-builder.ts";
import { ATTRIBUTE, ELEMENT } from "../../src/weights/onnx-proto.ts";
import { readGraph } from "../../src/weights/read-graph.ts";
import { DEMO, editedDemo, temporaryFolder } from "../support/files.ts";
import { CPU, decoderOf, engineOptions, prefill } from "../support/models/decoder.ts";
import { attention } from "../support/models/demo-variants.ts";

const CONTEXT = 64;
const SLOTS = 3;

/** For each slot: sit out, or go back to a prefix of some slot, and then add tokens and ask for some of their rows. */
const STEPS = fc.array(
  fc.array(
    fc.option(
      fc.record({
        prefix: fc.option(fc.record({ from: fc.nat(SLOTS - 1), tokens: fc.nat(CONTEXT) }), { freq: 2 }),
        ids: fc.oneof(...[1, 5, 30].map((maxLength) => fc.array(fc.nat(31), { minLength: 1, maxLength, size: "max" }))),
        rows: fc.integer({ min: 1, max: 5 }),
      }),
    ),
    { minLength: SLOTS, maxLength: SLOTS },
  ),
  { minLength: 25, maxLength: 25 },
);

function gapsOver(steps, packed, plain) {
  const held = Array.from({ length: SLOTS }, () => []);
  return steps.flatMap((wishes) => {
    for (const [slot, { from = slot, tokens = CONTEXT - 1 } = {}] of wishes
      .map((it) => it?.prefix ?? undefined)
      .entries()) {
      const kept = packed.copyPrefix(from, slot, Math.min(tokens, held[from].length, CONTEXT - 1));
      held[slot] = held[from].slice(0, kept);
    }
    const slices = wishes.flatMap((wish, slot) => {
      if (wish === null) return [];
      const [pastTokens, ids] = [held[slot].length, wish.ids.slice(0, CONTEXT - held[slot].length)];
      held[slot].push(...ids);
      return { slot, ids, pastTokens, rows: Math.min(wish.rows, ids.length) };
    });
    const results = slices.length === 0 ? [] : packed.stepAll(slices);
    return slices.flatMap(({ slot, rows }, at) =>
      results[at].map((row, index) => {
        const cold = plain.step(0, held[slot].slice(0, held[slot].length - rows + 1 + index), 0);
        return relativeGap(copyAsFloats(cold), copyAsFloats(row));
      }),
    );
  });
}

describe.each([
  ["the CPU", () => CPU, 1e-5],
  // Its cache is float16.
  ...(process.env.TEST_WEBGPU ? [["WebGPU", findWebGpu, 3e-3]] : []),
])("on %s", (_, find, tolerance) => {
  test.each(["gpt-oss", "llama", "qwen3"])(
    "%s gives a cold run's logits, in any mix of prefills, drafts, rewinds and shared prefixes",
    async (family) => {
      const folder = temporaryFolder();
      await convertCheckpoint(packagePath(`test/weights/fixtures/${family}`), folder, "fp32");
      const room = { slots: SLOTS, contextTokens: CONTEXT };
      const packed = await decoderOf(folder, { ...room, device: find() });
      const plain = await decoderOf(folder, { ...room, batching: false });
      expect(packed.limits.slices).toBe(SLOTS);
      const gaps = fc
        .sample(STEPS, { numRuns: 2, seed: 1, unbiased: true })
        .flatMap((it) => gapsOver(it, packed, plain));
      expect(gaps.length).toBeGreaterThan(100);
      expect(Math.max(...gaps)).toBeLessThan(tolerance);
    },
    120_000,
  );
});

test("a sequence whose values are not finite spoils no other", async () => {
  const folder = temporaryFolder();
  await convertCheckpoint(packagePath("test/weights/fixtures/llama"), folder, "fp32");
  const { initializers } = await readGraph(join(folder, "model.onnx"));
  const { dims, external } = initializers.find(({ name }) => name === "embeddings");
  const weights = readFileSync(join(folder, "model.onnx.data"));
  const spoiltId = 30;
  weights.writeFloatLE(NaN, Number(external.find(({ key }) => key === "offset").value) + 4 * spoiltId * dims[1]);
  writeFileSync(join(folder, "model.onnx.data"), weights);

  const decoder = await decoderOf(folder);
  for (const slot of [0, 1]) decoder.step(slot, [1, 2, 3], 0);
  decoder.step(0, [4, 4, 4], 3);
  const before = prefill(decoder, 1, [1, 2, 3, 4], 3);
  expect(decoder.step(0, [4, spoiltId], 3)[0]).toBeNaN();
  expect(prefill(decoder, 1, [1, 2, 3, 4], 3)).toEqual(before);
});

test("the memory of a step's inputs is not collected while onnxruntime has its address", async () => {
  const decoder = await decoderOf(DEMO);
  const { wrap } = Session.prototype;
  const wrapped = [];
  // Not a spy, which would keep its arguments alive.
  Session.prototype.wrap = function (data, ...rest) {
    wrapped.push(new WeakRef(data.buffer));
    return wrap.call(this, data, ...rest);
  };
  onTestFinished(() => void Object.assign(Session.prototype, { wrap }));
  decoder.step(0, [9, 8, 7], 0);
  await setImmediate();
  setFlagsFromString("--expose-gc");
  runInNewContext("gc")();
  expect(new Set(wrapped.map((buffer) => buffer.deref() !== undefined))).toEqual(new Set([true]));
});

test("an export whose files are links, as in the hub's cache, is batched", async () => {
  const folder = temporaryFolder();
  for (const part of ["blobs", "snapshot"]) mkdirSync(join(folder, part));
  for (const [hash, name] of ["model.onnx", "model.onnx.data"].entries()) {
    copyFileSync(join(DEMO, name), join(folder, `blobs/${hash}`));
    symlinkSync(`../blobs/${hash}`, join(folder, "snapshot", name));
  }
  const linked = await decoderOf(join(folder, "snapshot"));
  expect(linked.limits.slices).toBe(2);
  expect(prefill(linked, 0, [9, 8, 7])).toEqual(prefill(await decoderOf(DEMO), 0, [9, 8, 7]));
});

/** Adds to the first layer's queries, keys and values. */
function adding(makeNodes) {
  return (graph) => {
    const [first] = attention(graph);
    const nodes = makeNodes(first.inputs[0]).map((node) => ({ attributes: [], ...node }));
    graph.initializers.push({ name: "one", type: ELEMENT.int64, dims: [], raw: asBytes(BigInt64Array.of(1n)) });
    graph.nodes.splice(graph.nodes.indexOf(first), 0, ...nodes, {
      op: "Add",
      inputs: [first.inputs[0], "extra"],
      outputs: ["sum"],
    });
    first.inputs[0] = "sum";
  };
}
const toFloat = [{ name: "to", type: ATTRIBUTE.int, i: ELEMENT.float32 }];

test.each([
  [
    "reads the mask outside attention",
    adding(() => [
      { op: "ReduceMin", inputs: ["attention_mask"], outputs: ["least"] },
      { op: "Cast", inputs: ["least"], outputs: ["extra"], attributes: toFloat },
    ]),
    'more than its attention reads "attention_mask"',
  ],
  [
    "mixes positions outside attention",
    adding((packed) => [{ op: "CumSum", inputs: [packed, "one"], outputs: ["extra"] }]),
    "its logits change when it is packed",
  ],
  [
    "has an attention that we do not know",
    (graph) => attention(graph)[0].attributes.push({ name: "smooth_softmax", type: ATTRIBUTE.int, i: 1 }),
    "its attention has the attribute smooth_softmax",
  ],
])("a graph that %s runs as it was exported, and says why", async (_, edit, whyUnbatched) => {
  const { decoder, facts, close } = await loadDecoder(engineOptions(editedDemo(edit)));
  onTestFinished(close);
  expect([decoder.limits.slices, facts]).toMatchObject([1, { whyUnbatched, isDrafting: false }]);
});

test("slots share a prefix's full blocks, and one that goes back into a shared block starts that block again", () => {
  const table = new BlockTable(2, 6, 4);
  expect(table.forWriting(0, 0, 10)).toEqual([0, 1, 2]);
  expect(table.share(0, 1, 10)).toBe(8);
  expect(table.forWriting(1, 8, 12)).toEqual([0, 1, 3]);
  expect(table.share(0, 0, 9)).toBe(9);
  expect(() => table.forWriting(0, 6, 7)).toThrow("shared block");
  expect(table.share(0, 0, 6)).toBe(4);
  expect(table.forWriting(0, 4, 12)).toEqual([0, 2, 4]);
});
