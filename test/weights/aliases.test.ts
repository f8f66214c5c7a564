import { dirname, relative, sep } from "node:path";
import { expect, test } from "vitest";
import { locateModel } from "../../src/weights/locate.ts";
import { DEMO, temporaryFolder } from "../support/files.ts";
import { filesIn, startHub } from "../support/servers/hub.ts";
import { checkpoint } from "./checkpoints.ts";

const EXPORT = "onnxruntime/gpt-oss-20b-onnx";
/** OpenAI's repositories hold the weights twice more, in other layouts. */
const COPIES = [
  "metal/model.bin",
  "original/config.json",
  "original/dtypes.json",
  "original/model.safetensors",
  "original/model--00001-of-00007.safetensors",
  "original/model.safetensors.index.json",
];

async function published() {
  const { "expected.json": _, ...wanted } = filesIn(checkpoint("gpt-oss-mxfp4"));
  const openAi = { ...wanted, ...Object.fromEntries(COPIES.map((path) => [path, Buffer.from("x")])) };
  const hubs = {
    "openai/gpt-oss-20b": await startHub("openai/gpt-oss-20b", openAi),
    "openai/gpt-oss-120b": await startHub("openai/gpt-oss-120b", openAi),
    [EXPORT]: await startHub(EXPORT, { ...filesIn(DEMO, "cpu/"), ...filesIn(DEMO, "cuda/") }),
  };
  const modelsDir = temporaryFolder();
  /** Only `repository` can be reached. Returns the one that the model was taken from. */
  async function locate(name, repository, context) {
    const hub = repository ? { url: hubs[repository].url } : { isOffline: true };
    const model = await locateModel(name, { hub, modelsDir, device: "cpu", ...context });
    expect(model.name).toBe(name);
    return relative(modelsDir, dirname(dirname(model.graphPath))).replace(sep, "/");
  }
  return { hubs, locate, wanted };
}

test.each([
  ["gpt-oss-20b", { device: "cpu" }],
  ["gpt-oss-20b", { device: "webgpu" }],
  ["gpt-oss-20b", { device: "cuda", precision: "fp16" }],
  ["gpt-oss-120b", { device: "cpu" }],
  ["gpt-oss-120b", { device: "cuda" }],
])("%s with %j is OpenAI's checkpoint, fetched without its copies", async (name, context) => {
  const { hubs, locate, wanted } = await published();
  const repository = `openai/${name}`;
  expect(await locate(name, repository, context)).toBe(repository);
  expect(hubs[repository].requests.map(({ path }) => path).sort()).toEqual(Object.keys(wanted).sort());
});

test("gpt-oss-20b on CUDA is the published export, even where the checkpoint is on disk", async () => {
  const { locate } = await published();
  await locate("gpt-oss-20b", "openai/gpt-oss-20b");
  expect(await locate("gpt-oss-20b", EXPORT, { device: "cuda" })).toBe(EXPORT);
});

test("an export that is on disk is used with no download, until a pull brings the checkpoint", async () => {
  const { locate } = await published();
  await locate(EXPORT, EXPORT);
  expect(await locate("gpt-oss-20b")).toBe(EXPORT);
  expect(await locate("gpt-oss-20b", "openai/gpt-oss-20b", { verify: true })).toBe("openai/gpt-oss-20b");
  expect(await locate("gpt-oss-20b")).toBe("openai/gpt-oss-20b");
});
