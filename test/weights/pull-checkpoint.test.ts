import { appendFileSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { expect, test, vi } from "vitest";
import { packagePath } from "../../src/package-path.ts";
import { locateModel, locateOnDisk } from "../../src/weights/locate.ts";
import { oneLine, run } from "../support/cli.ts";
import { DEMO, temporaryFolder } from "../support/files.ts";
import { filesIn, startHub } from "../support/servers/hub.ts";
import { slowTest } from "../support/slow.ts";
import { checkpoint } from "./checkpoints.ts";

const SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const formOf = ({ graphPath }) => basename(dirname(graphPath));

async function onHub(repository, files) {
  const [hub, modelsDir] = [await startHub(repository, files), temporaryFolder()];
  const locate = (name, context) => locateModel(name, { hub: { url: hub.url }, modelsDir, device: "cpu", ...context });
  return {
    hub,
    locate,
    folder: join(modelsDir, repository),
    fetched: () => hub.requests.map(({ path }) => path).sort(),
  };
}

test("a sharded checkpoint is fetched without its copies in other layouts, and converted to int4", async () => {
  const { "expected.json": _, ...wanted } = filesIn(checkpoint("gpt-oss-mxfp4"));
  const copies = { "original/model.safetensors": Buffer.from("x"), "consolidated.safetensors": Buffer.from("x") };
  const { locate, fetched } = await onHub("a/b", { ...wanted, ...copies });
  const stages = new Set();
  expect(formOf(await locate("a/b", { onProgress: ({ stage }) => stages.add(stage) }))).toBe("converted-int4");
  expect([fetched(), [...stages]]).toEqual([Object.keys(wanted).sort(), ["download", "convert"]]);
});

test("another precision needs no hub, and a conversion needs no checkpoint", async () => {
  const { hub, locate, folder } = await onHub("a/b", filesIn(checkpoint("qwen3")));
  await locate("a/b", { precision: "fp32" });
  hub.stop();
  expect(formOf(await locate("a/b"))).toBe("converted-fp32");
  expect(formOf(await locate("a/b", { precision: "int8" }))).toBe("converted-int8");
  rmSync(join(folder, "model.safetensors"));
  expect(formOf(await locate("a/b", { precision: "fp32" }))).toBe("converted-fp32");
});

test("a repository's export comes before its checkpoint, unless a precision is asked for", async () => {
  const { locate } = await onHub("a/b", { ...filesIn(checkpoint("llama")), ...filesIn(DEMO, "onnx/") });
  expect([await locate("a/b"), await locate("a/b", { precision: "int8" })].map(formOf)).toEqual([
    "onnx",
    "converted-int8",
  ]);
  await expect(locate("demo", { precision: "int8" })).rejects.toThrow(/no checkpoint.*Leave the precision unset/);
});

test.each([
  ["another family", { "config.json": Buffer.from('{"model_type": "mamba"}') }, {}, /model_type "mamba"/],
  [
    "another kind of tokenizer",
    { "tokenizer.json": Buffer.from('{"decoder": {"type": "Sequence"}}') },
    {},
    /not a byte-level BPE/,
  ],
  ["no room on the device", {}, { checkSize: () => expect.unreachable("too large") }, /too large/],
])("a checkpoint with %s is refused before its weights are fetched", async (_, changes, context, message) => {
  const { locate, fetched } = await onHub("a/b", { ...filesIn(checkpoint("llama")), ...changes });
  await expect(locate("a/b", context)).rejects.toThrow(message);
  expect(fetched()).toEqual(["config.json", "tokenizer.json"]);
});

test("small is int8, and a copy that the first release converted opens as it is, without the hub", async () => {
  const { hub, locate, folder } = await onHub(SMALL, filesIn(checkpoint("llama")));
  expect(formOf(await locate("small", { precision: "int4" }))).toBe("converted-int4");
  expect(formOf(await locate("small"))).toBe("converted-int8");
  hub.stop();
  // That release kept the graph and its weights there, and nothing else.
  for (const name of ["config.json", "tokenizer.json"]) rmSync(join(folder, "converted-int8", name));
  const onProgress = vi.fn();
  expect(await locate("small", { onProgress })).toMatchObject({
    graphPath: join(folder, "converted-int8/model.onnx"),
    tokenizerPath: join(folder, "tokenizer.json"),
    stated: { headSize: 16, maxPositions: 64 },
  });
  expect(onProgress).not.toHaveBeenCalled();
});

test("a folder is only read, is converted once, and again when it has changed", async () => {
  const source = checkpoint("llama");
  const before = filesIn(source);
  const context = { modelsDir: temporaryFolder(), device: "cpu" };
  expect(await locateOnDisk(source, context)).toBeUndefined();
  const model = await locateModel(source, context);
  expect([model.name, await locateOnDisk(source, context), filesIn(source)]).toEqual(["llama", model, before]);
  appendFileSync(join(source, "config.json"), "\n");
  expect(await locateOnDisk(source, context)).toBeUndefined();
  expect(await locateModel(source, context)).toEqual(model);
});

slowTest("pull converts a folder at the precision of its flag, and chat then answers with it", async () => {
  const [source, env] = [packagePath("training/demo/checkpoint"), { RUNTIME_MODELS_DIR: temporaryFolder() }];
  expect(await run(["pull", source, "--precision", "int3"], { env })).toEqual(oneLine(/precision.*int4/));
  expect(await run(["pull", source, "--precision", "int8"], { env })).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^checkpoint is ready in .*converted-int8\n$/),
    stderr: expect.stringMatching(/convert .* 100%/),
  });
  expect(await run(["chat", "--model", source, "--tools", "none", "Hi"], { env })).toMatchObject({
    stdout: expect.stringMatching(/^I am demo/),
    stderr: expect.not.stringContaining("convert"),
  });
});
