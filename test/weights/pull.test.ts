import { existsSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { chooseGraph } from "../../src/weights/choose-export.ts";
import { locateModel } from "../../src/weights/locate.ts";
import { DEMO, temporaryFolder } from "../support/files.ts";
import { filesIn, startHub } from "../support/servers/hub.ts";

const REPOSITORY = "onnxruntime/gpt-oss-20b-onnx";
const CPU = "cpu_and_mobile/cpu-int4-rtn-block-32-acc-level-4/";
const WEIGHTS = `${CPU}model.onnx.data`;

/** demo's files, laid out as the published export is. */
async function published(extra = {}) {
  const files = {
    ...filesIn(DEMO, CPU),
    ...filesIn(DEMO, "cuda/cuda-int4-kquant-block-32-mixed/"),
    "README.md": Buffer.from("Hi"),
    ...extra,
  };
  const hub = await startHub(REPOSITORY, files);
  const modelsDir = temporaryFolder();
  const locate = (context = {}) =>
    locateModel(REPOSITORY, {
      hub: { url: hub.url, token: "hf_test", retryWaitsMs: [0, 0] },
      modelsDir,
      device: "cpu",
      ...context,
    });
  const weightsPath = join(modelsDir, REPOSITORY, WEIGHTS);
  const offsets = () => hub.requests.filter(({ path }) => path === WEIGHTS).map(({ offset }) => offset);
  return { hub, files, locate, weightsPath, offsets, isWhole: () => readFileSync(weightsPath).equals(files[WEIGHTS]) };
}

/** Sends `count` bytes of the weights and ends the reply; later requests for them get `status`, if one is given. */
function cutAfter(count, status) {
  let cuts = 0;
  return (path, bytes, reply) =>
    path === WEIGHTS && (cuts++ === 0 ? reply.end(bytes.subarray(0, count)) : status && reply.writeHead(status).end());
}

test("only the CPU export is fetched, with progress, and it is then used without the hub", async () => {
  const { hub, files, locate, isWhole } = await published();
  const progress = [];
  const model = await locate({ onProgress: (step) => progress.push(step) });
  const wanted = Object.keys(files).filter((path) => path.startsWith(CPU));
  expect(hub.requests.map(({ path }) => path).sort()).toEqual(wanted.sort());
  expect(hub.requests[0].authorization).toBe("Bearer hf_test");
  const totalBytes = wanted.reduce((sum, path) => sum + files[path].length, 0);
  expect([isWhole(), progress.at(-1)]).toEqual([true, { stage: "download", doneBytes: totalBytes, totalBytes }]);
  hub.stop();
  expect(await locate()).toEqual(model);
});

test.each([
  [true, [0, 1000]],
  [false, [0, 0]],
])("a reply that ends early is taken up again (the server honours ranges: %s)", async (honoursRanges, expected) => {
  const { hub, locate, offsets, isWhole } = await published();
  Object.assign(hub, { honoursRanges, fault: cutAfter(1000) });
  await locate();
  expect([offsets(), isWhole()]).toEqual([expected, true]);
});

test("a download that fails is resumed by the next command", async () => {
  const { hub, locate, offsets, isWhole, weightsPath } = await published();
  hub.fault = cutAfter(5000, 503);
  await expect(locate()).rejects.toThrow(/stopped at 5000 of \d+ bytes: HTTP 503. Run the command again/);
  expect(existsSync(weightsPath)).toBe(false);
  hub.fault = () => false;
  await locate();
  expect([offsets().at(-1), isWhole()]).toEqual([5000, true]);
});

test("a gated file is not asked for again, and the error names HF_TOKEN", async () => {
  const { hub, locate } = await published();
  hub.fault = (_path, _bytes, reply) => reply.writeHead(403).end();
  await expect(locate()).rejects.toThrow(/HTTP 403.*Ask for access.*HF_TOKEN/);
  expect(hub.requests).toHaveLength(1);
});

test("bytes that do not match the hash are discarded", async () => {
  const { hub, locate, isWhole } = await published();
  hub.fault = (path, bytes, reply) => path === WEIGHTS && reply.end(Buffer.alloc(bytes.length));
  await expect(locate()).rejects.toThrow(/does not match/);
  hub.fault = () => false;
  await locate();
  expect(isWhole()).toBe(true);
});

test("a file cut short is fetched again at start, and one that was changed by a pull", async () => {
  const { files, locate, isWhole, weightsPath } = await published();
  await locate();
  truncateSync(weightsPath, 10);
  await locate();
  expect(isWhole()).toBe(true);
  writeFileSync(weightsPath, Buffer.alloc(files[WEIGHTS].length));
  await locate({ verify: true });
  expect(isWhole()).toBe(true);
});

test("nothing of a large model is fetched until the question is answered with yes", async () => {
  const { hub, locate } = await published();
  hub.sizes[WEIGHTS] = 1.2e9;
  const asked = [];
  await expect(locate({ confirmDownload: (...question) => !asked.push(question) })).rejects.toThrow(/1.2 GB.*--yes/);
  await expect(locate()).rejects.toMatchObject({ code: "download_declined" });
  expect([asked.length, asked[0][0], hub.requests]).toEqual([1, REPOSITORY, []]);
  hub.fault = cutAfter(10, 503);
  await expect(locate({ confirmDownload: () => true })).rejects.toThrow(/stopped at 10 of 1200000000/);
});

test("a model larger than the free disk is refused before it is fetched", async () => {
  const { hub, locate } = await published();
  hub.sizes[WEIGHTS] = 5e15;
  await expect(locate({ confirmDownload: () => true })).rejects.toThrow(/needs 5 PB, and .* free/);
  expect(hub.requests).toEqual([]);
});

test("a listing with a path that leaves the folder is refused", async () => {
  const { hub, locate } = await published({ [`${CPU}model.onnx/../../../../x`]: Buffer.from("x") });
  await expect(locate()).rejects.toThrow(/unsafe path/);
  expect(hub.requests).toEqual([]);
});

test("an unknown repository, a repository with no export and a hub that is down each say so", async () => {
  const hub = await startHub("a/b", { "model.safetensors": Buffer.from("x") });
  const locate = (name) => locateModel(name, { hub: { url: hub.url }, modelsDir: temporaryFolder(), device: "cpu" });
  await expect(locate("a/c")).rejects.toThrow(/does not serve the repository a\/c \(HTTP 404\)/);
  await expect(locate("a/b")).rejects.toThrow(/holds no ONNX export/);
  hub.stop();
  await expect(locate("a/b")).rejects.toMatchObject({ code: "hub_unreachable" });
});

test("a GPU gets its own export, and none that is too large for it", async () => {
  const { hub, locate } = await published();
  const checkSize = ({ bytes }) => {
    throw new Error(`${bytes} is too large`);
  };
  await expect(locate({ device: "cuda", checkSize })).rejects.toThrow(/^2\d{6} is too large/);
  expect(hub.requests).toEqual([]);
  await locate({ device: "cuda" });
  expect(new Set(hub.requests.map(({ path }) => path.split("/")[0]))).toEqual(new Set(["cuda"]));
});

const BY_PRECISION = ["onnx/model.onnx", "onnx/model_fp16.onnx", "onnx/model_q4f16.onnx", "onnx/model_q4.onnx"];
const BY_DEVICE = ["webgpu/webgpu-int4/model.onnx", "cuda/cuda-int4/model.onnx", "cpu_and_mobile/fp32/model.onnx"];

test.each([
  ["cpu", BY_PRECISION, 3],
  ["cuda", BY_PRECISION, 2],
  ["webgpu", BY_DEVICE, 0],
  ["cuda", BY_DEVICE, 1],
  ["cpu", BY_DEVICE, 2],
])("%s takes the right export among %j", (device, paths, chosen) => {
  expect(chooseGraph(paths, device)).toBe(paths[chosen]);
});
