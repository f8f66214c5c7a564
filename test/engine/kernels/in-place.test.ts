/** A checkpoint whose experts are read where they lie. */
import { lstatSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { convertCheckpoint } from "../../../src/weights/convert/convert.ts";
import { EXPERTS_OP } from "../../../src/weights/convert/in-place.ts";
import { listTensors } from "../../../src/weights/convert/safetensors.ts";
import { locateModel } from "../../../src/weights/locate.ts";
import { decodeOnnx, encodeOnnx } from "../../../src/weights/onnx-proto.ts";
import { temporaryFolder } from "../../support/files.ts";
import { CPU, decoderOf, prefill } from "../../support/models/decoder.ts";
import { CPU_WITH_KERNELS, TESTS_KERNELS } from "../../support/models/kernels.ts";
import { filesIn, startHub } from "../../support/servers/hub.ts";
import { checkpoint } from "../../weights/checkpoints.ts";

const SHARDS = ["model-00000-of-00001.safetensors", "model-00001-of-00001.safetensors"];
const formOf = ({ graphPath }) => basename(dirname(graphPath));
const idsFrom = (seed, length) => Array.from({ length }, (_, at) => (seed + 7 * at + at * at) % 32);
const open = (folder, options) => decoderOf(folder, { device: CPU_WITH_KERNELS, contextTokens: 64, ...options });

async function converted() {
  const source = checkpoint("gpt-oss-mxfp4");
  const folder = join(source, "converted-mxfp4");
  await convertCheckpoint(source, folder, "mxfp4");
  return { source, folder };
}

async function onHub() {
  const [hub, modelsDir] = [await startHub("a/b", filesIn(checkpoint("gpt-oss-mxfp4"))), temporaryFolder()];
  const context = { hub: { url: hub.url }, modelsDir, device: "cpu", hasKernels: true };
  const deleteCheckpoint = () => {
    for (const shard of SHARDS) rmSync(join(modelsDir, "a/b", shard));
  };
  return { hub, deleteCheckpoint, locate: (changes) => locateModel("a/b", { ...context, ...changes }) };
}

describe("choosing the precision", () => {
  test("a download gets mxfp4 where there are kernels, and int4 where there are none", async () => {
    const { locate } = await onHub();
    expect(formOf(await locate())).toBe("converted-mxfp4");
    expect(formOf(await locate({ hasKernels: false }))).toBe("converted-int4");
    expect(formOf(await locate())).toBe("converted-mxfp4");
  });

  test("mxfp4 starts without the hub, and fetches its checkpoint again if that was deleted", async () => {
    const { hub, locate, deleteCheckpoint } = await onHub();
    await locate();
    const onProgress = vi.fn();
    hub.requests.length = 0;
    await locate({ onProgress });
    expect([hub.requests, onProgress.mock.calls]).toEqual([[], []]);
    deleteCheckpoint();
    await locate();
    expect(hub.requests.map(({ path }) => path).sort()).toEqual(SHARDS);
  });

  test.each([
    ["gives way to mxfp4 while its checkpoint is there", false, "converted-mxfp4"],
    ["stays in use once its checkpoint is deleted", true, "converted-int4"],
  ])("an earlier conversion %s, with no download", async (_, isDeleted, form) => {
    const { hub, locate, deleteCheckpoint } = await onHub();
    await locate({ precision: "int4" });
    hub.stop();
    if (isDeleted) deleteCheckpoint();
    expect(formOf(await locate())).toBe(form);
  });

  test.each(["llama", "gpt-oss"])("%s has no MXFP4, so it gets int4, and is refused as mxfp4", async (name) => {
    const [source, context] = [checkpoint(name), { modelsDir: temporaryFolder(), device: "cpu", hasKernels: true }];
    expect(formOf(await locateModel(source, context))).toBe("converted-int4");
    await expect(locateModel(source, { ...context, precision: "mxfp4" })).rejects.toThrow(/no experts in MXFP4/);
  });
});

test("the conversion has links to the checkpoint, and no copy of its experts", async () => {
  const { source, folder } = await converted();
  const links = readdirSync(folder).filter((name) => lstatSync(join(folder, name)).isSymbolicLink());
  const { graph } = decodeOnnx(readFileSync(join(folder, "model.onnx")));
  const experts = graph.initializers.filter(({ name }) => /experts.*_(blocks|scales)$/.test(name));
  expect(experts).toHaveLength(8);
  for (const { name, external } of experts) {
    const { location, offset } = Object.fromEntries(external.map(({ key, value }) => [key, value]));
    expect(links).toContain(location);
    expect(Number(offset)).toBe((await listTensors(join(source, location))).get(name).offset);
  }
});

test.each([
  ["no compiler", { ...CPU, kernels: { whyNot: "There is no C compiler." } }, /There is no C compiler. Or use another/],
  ["a GPU", { ...CPU, kind: "webgpu" }, /do not run on webgpu. Or use another --precision/],
])("with %s, mxfp4 is refused with the remedy", async (_, device, message) => {
  await expect(open((await converted()).folder, { device })).rejects.toThrow(message);
});

describe.runIf(TESTS_KERNELS)("with our kernels (need a C compiler)", () => {
  test("logits have the same bits alone, in a batch, in steps of any size and on any number of threads", async () => {
    const { folder } = await converted();
    const [alone, batched] = [await open(folder), await open(folder, { slots: 3, threads: 3 })];
    const texts = [idsFrom(1, 40), idsFrom(2, 3), idsFrom(3, 17)];
    const expected = texts.map((ids) => prefill(alone, 0, ids, 0, 1));
    const together = batched.stepAll(texts.map((ids, slot) => ({ slot, ids, pastTokens: 0, rows: 2 })));
    expect(together.map(([, last]) => [...last])).toEqual(expected);
    expect(texts.map((ids) => prefill(alone, 1, ids, 0, 7))).toEqual(expected);
  });

  test("a model's folder can be moved as a whole", async () => {
    const { source, folder } = await converted();
    const expected = prefill(await open(folder), 0, [1, 2, 3]);
    renameSync(source, `${source}-moved`);
    expect(prefill(await open(join(`${source}-moved`, "converted-mxfp4")), 0, [1, 2, 3])).toEqual(expected);
  });

  test("a checkpoint that is gone, or is another, is refused by name", async () => {
    const { source, folder } = await converted();
    const stored = await Promise.all(SHARDS.map((shard) => listTensors(join(source, shard))));
    const { path, offset } = stored
      .flatMap((tensors) => [...tensors.values()])
      .find(({ name }) => /_blocks$/.test(name));
    const bytes = readFileSync(path);
    bytes[offset] ^= 1;
    writeFileSync(path, bytes);
    await expect(open(folder)).rejects.toThrow(/safetensors has changed since it was converted/);
    rmSync(path);
    await expect(open(folder)).rejects.toThrow(/safetensors is missing.*runtime pull/);
  });

  test.each([
    ["more active experts than it has", (node) => Object.assign(node.attributes[0], { i: 5 }), /do not fit/],
    ["scales in the place of its weights", (node) => node.inputs.splice(3, 1, node.inputs[4]), /do not fit/],
    [
      "the engine's own operator",
      (node) => Object.assign(node, { domain: "harmony-runtime.kernels" }),
      /only the engine/,
    ],
  ])("a graph with %s never reaches the kernels", async (_, edit, message) => {
    const { folder } = await converted();
    const model = decodeOnnx(readFileSync(join(folder, "model.onnx")));
    edit(model.graph.nodes.find(({ op }) => op === EXPERTS_OP));
    writeFileSync(join(folder, "model.onnx"), encodeOnnx(model));
    await expect(open(folder)).rejects.toThrow(message);
  });

  test("a step with an id outside the vocabulary, or past the last position, fails, and the next one runs", async () => {
    const decoder = await open((await converted()).folder);
    const expected = prefill(decoder, 0, [1, 2]);
    expect(() => decoder.step(0, [32], 0)).toThrow("outside the vocabulary");
    expect(() => decoder.step(0, idsFrom(1, 65), 0)).toThrow("past the model's 64 positions");
    expect(prefill(decoder, 0, [1, 2])).toEqual(expected);
  });
});
