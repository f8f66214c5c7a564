import { readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readCorrectedGraph } from "../../src/engine/onnx/corrections/correct-export.ts";
import { loadDecoder } from "../../src/engine/onnx/load.ts";
import { narrowFloats, widenHalves } from "../../src/weights/float16.ts";
import { locateModel } from "../../src/weights/locate.ts";
import { decodeOnnx, ELEMENT } from "../../src/weights/onnx-proto.ts";
import { findStatedRope } from "../../src/weights/stated-rope.ts";
import { run } from "../support/cli.ts";
import { copyOfDemo, DEMO, editedDemo, temporaryFolder } from "../support/files.ts";
import { engineOptions, largestGap, prefill } from "../support/models/decoder.ts";
import { filesIn } from "../support/servers/hub.ts";
import { slowTest } from "../support/slow.ts";
import reference from "./fixtures/demo-logits.json";

const [POSITIONS, PAIRS] = [8192, 16];
const DEMO_CONFIG = JSON.parse(readFileSync(join(DEMO, "config.json"), "utf8"));
const REPLACED = [expect.stringMatching(/rotary tables do not match .* correct ones are used/)];
const KEPT = [expect.stringMatching(/rotary tables do not match .* used as they are/)];

/** A table from the YaRN paper's formulas. demo's settings are the defaults. */
function yarnTable(wave, { original = 4096, theta = 150_000 }) {
  const [fast, slow] = [32, 1].map((turns) => (PAIRS * Math.log(original / (2 * Math.PI * turns))) / Math.log(theta));
  return Float32Array.from({ length: POSITIONS * PAIRS }, (_, at) => {
    const pair = at % PAIRS;
    const ramp = Math.min(Math.max((pair - fast) / (slow - fast), 0), 1);
    const frequency = theta ** (-pair / PAIRS) * (1 - ramp + ramp / 32);
    return (1 + 0.1 * Math.log(32)) * Math[wave](Math.floor(at / PAIRS) * frequency);
  });
}

/** The builder's export, with other tables in its weight file. */
function exportWithTables(settings, config) {
  const folder = copyOfDemo();
  const weights = readFileSync(join(folder, "model.onnx.data"));
  for (const wave of ["cos", "sin"])
    weights.set(new Uint8Array(yarnTable(wave, settings).buffer), offsetOf(folder, wave));
  writeFileSync(join(folder, "model.onnx.data"), weights);
  if (config) writeFileSync(join(folder, "config.json"), JSON.stringify({ ...DEMO_CONFIG, ...config }));
  return folder;
}

function offsetOf(folder, wave) {
  const { initializers } = decodeOnnx(readFileSync(join(folder, "model.onnx"))).graph;
  const { external } = initializers.find(({ name }) => name === `${wave}_cache`);
  return Number(external.find(({ key }) => key === "offset").value);
}

const BUILDER_FAULT = { original: POSITIONS };
const statedIn = async (folder) => (await locateModel(folder, { modelsDir: folder, device: "cpu" })).stated;
const correct = async (folder, device = "cpu") =>
  readCorrectedGraph(join(folder, "model.onnx"), await statedIn(folder), device);

/** How far the logits of a whole conversation are from transformers'. */
async function gapFromReference(folder, options) {
  const loaded = await loadDecoder({ ...engineOptions(folder), stated: await statedIn(folder), ...options });
  onTestFinished(() => loaded.close());
  expect(loaded.facts.whyUnbatched === undefined).toBe(options.batching);
  return largestGap(reference.rows.at(-1).logits, prefill(loaded.decoder, 0, reference.ids), reference.stride);
}

test.each([
  [false, 2e-4],
  [true, 0.02],
])("an export with the builder's wrong tables gives transformers' logits (batching: %s)", async (batching, bound) => {
  const folder = exportWithTables(BUILDER_FAULT);
  const before = filesIn(folder);
  expect(await gapFromReference(folder, { batching, stated: { headSize: 32 } })).toBeGreaterThan(2 * bound);
  expect(await gapFromReference(folder, { batching })).toBeLessThan(bound);
  expect(Object.entries(filesIn(folder)).filter(([name, bytes]) => !bytes.equals(before[name]))).toEqual([]);
});

test("a corrected export runs unbatched from the links of the hub's cache", async () => {
  const [folder, blobs] = [exportWithTables(BUILDER_FAULT), temporaryFolder()];
  for (const [blob, name] of ["model.onnx", "model.onnx.data"].entries()) {
    renameSync(join(folder, name), join(blobs, String(blob)));
    symlinkSync(join(blobs, String(blob)), join(folder, name));
  }
  expect(await gapFromReference(folder, { batching: false })).toBeLessThan(2e-4);
});

test.each([
  ["a current builder's tables", () => copyOfDemo(), []],
  ["our converter's", () => DEMO, []],
  ["the paper's", () => exportWithTables({}, {}), []],
  ["the old builder's", () => exportWithTables(BUILDER_FAULT), REPLACED],
  ["those against config.json", () => exportWithTables({ theta: 10_000 }, {}), REPLACED],
  ["those of a gpt-oss that may have its own settings", () => exportWithTables({ theta: 10_000 }), KEPT],
  ["those of an unknown family", () => exportWithTables({ theta: 10_000 }, { model_type: "other" }), KEPT],
])("%s are replaced only if they are surely wrong", async (_, make, warnings) => {
  const graph = await correct(make());
  expect([graph.warnings, graph.isCorrected ?? false]).toEqual([warnings, warnings === REPLACED]);
});

test("an export with OpenAI's sizes is held to OpenAI's settings", () => {
  expect(
    findStatedRope(undefined, { type: "gptoss", context_length: 131_072, decoder: { hidden_size: 2880 } }),
  ).toMatchObject({
    isCertain: true,
    rope: {
      rope_type: "yarn",
      rope_theta: 150_000,
      factor: 32,
      original_max_position_embeddings: 4096,
      truncate: false,
    },
  });
});

test("float16 tables, as a GPU's export has, are accepted when right and replaced in float16 when wrong", async () => {
  const inHalves = (settings) =>
    editedDemo(({ initializers }) => {
      for (const wave of ["cos", "sin"]) {
        const raw = new Uint8Array(narrowFloats(yarnTable(wave, settings)).buffer);
        const table = initializers.find(({ name }) => name === `${wave}_cache`);
        Object.assign(table, { type: ELEMENT.float16, raw, external: [], location: 0 });
      }
    });
  expect((await correct(inHalves({}))).warnings).toEqual([]);
  const { initializers, warnings } = await correct(inHalves(BUILDER_FAULT));
  const { type, raw } = initializers.find(({ name }) => name === "sin_cache");
  expect([warnings, type]).toEqual([REPLACED, ELEMENT.float16]);
  const sines = widenHalves(new Uint16Array(new Uint8Array(raw).buffer));
  expect(yarnTable("sin", {}).every((sine, at) => Math.abs(sine - sines[at]) < 0.005)).toBe(true);
});

slowTest("chat says that the tables were wrong", async () => {
  const model = ["--model", exportWithTables(BUILDER_FAULT), "--tools", "none"];
  expect(await run(["chat", ...model, "Hi"])).toMatchObject({
    stdout: expect.stringMatching(/^I am demo/),
    stderr: REPLACED[0],
  });
});

const accuracyOf = (node) => node.attributes.find(({ name }) => name === "accuracy_level");
const exportAtLevel = (level) =>
  editedDemo(({ nodes }) => {
    for (const node of nodes) if (node.op === "MatMulNBits") accuracyOf(node).i = level;
  });

test.each([
  ["cpu", 4, 4],
  ["cpu", 1, undefined],
  ["webgpu", 4, undefined],
])("on %s, where the other products have accuracy level %i, the experts get %s", async (device, level, expected) => {
  const experts = (await correct(exportAtLevel(level), device)).nodes.filter(({ op }) => op === "QMoE");
  expect(experts.map((node) => accuracyOf(node)?.i)).toEqual(Array(4).fill(expected));
});

test.each([false, true])("experts on the fast path stay close to transformers (batching: %s)", async (batching) => {
  expect(await gapFromReference(exportAtLevel(4), { batching })).toBeLessThan(0.2);
});
