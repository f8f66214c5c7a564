import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { deviceUnavailable } from "../../src/engine/onnx/devices/device.ts";
import { pullExport, withExport } from "../../src/runtime/find-export.ts";
import { readArchitecture } from "../../src/weights/convert/architecture.ts";
import { convertedSize } from "../../src/weights/convert/convert.ts";
import { GraphBuilder } from "../../src/weights/convert/graph-builder.ts";
import { DEMO, temporaryFolder } from "../support/files.ts";
import { GPT_OSS_20B } from "../support/models/random-checkpoint.ts";
import { filesIn, startHub } from "../support/servers/hub.ts";

vi.mock("../../src/engine/onnx/devices/cuda.ts", async (importOriginal) => ({
  ...(await importOriginal()),
  findCuda() {
    throw deviceUnavailable("There is no NVIDIA driver.", "Install it.");
  },
}));

const KINDS = ["cuda", "webgpu", "cpu"];
const EVERY_DEVICE = Object.fromEntries(
  KINDS.map((kind) => [kind, () => ({ kind, name: kind, isSoftware: false, memoryBytes: 1e16 })]),
);

/** A repository with an export for each device. Those in `onDisk` are pulled, and the others are listed as large. */
async function published(onDisk, listedBytes = 1.2e9) {
  const files = Object.assign({}, ...KINDS.map((kind) => filesIn(DEMO, `${kind}/`)));
  const hub = await startHub("a/b", files);
  vi.stubEnv("HF_ENDPOINT", hub.url);
  onTestFinished(() => vi.unstubAllEnvs());
  const settings = { model: "a/b", modelsDir: temporaryFolder(), tools: [] };
  for (const kind of KINDS) if (!onDisk.includes(kind)) hub.sizes[`${kind}/model.onnx.data`] = listedBytes;
  for (const device of onDisk) await pullExport({ ...settings, device }, {});
  const confirmDownload = vi.fn(() => false);
  const tell = async (_files, { kind }, reason) => `${kind}: ${reason}`;
  const start = (device) => withExport({ ...settings, device }, { confirmDownload }, tell, EVERY_DEVICE);
  return { hub, files, settings, start, confirmDownload };
}

test("a device that is named gets its export pulled on a machine that lacks it", async () => {
  const { hub } = await published(["cuda"]);
  expect(new Set(hub.requests.map(({ path }) => path.split("/")[0]))).toEqual(new Set(["cuda"]));
});

test.each(["cpu", "webgpu"])("after one no, auto takes the %s export that is on disk, and says why", async (kind) => {
  const { start, confirmDownload } = await published([kind]);
  expect(await start("auto")).toMatch(new RegExp(`^${kind}: Not cuda: Its export is not on disk.*1.2 GB.*--yes`));
  expect(confirmDownload).toHaveBeenCalledTimes(1);
});

test("offline, auto takes the export that is on disk", async () => {
  const { hub, start } = await published(["cpu"]);
  hub.stop();
  expect(await start("auto")).toMatch(/^cpu: Not cuda: Its export is not on disk. Could not list.*\nNot webgpu/);
});

test("with no room for a GPU's export, auto takes the one that is on disk", async () => {
  const { start } = await published(["cpu"], 5e15);
  expect(await start("auto")).toMatch(/^cpu: Not cuda: Its export is not on disk.*needs 5 PB/);
});

test.each([
  ["auto", []],
  ["cuda", ["cpu"]],
])("--device %s, with %j on disk, ends at the first no", async (device, onDisk) => {
  const { start, confirmDownload } = await published(onDisk);
  await expect(start(device)).rejects.toMatchObject({ code: "download_declined" });
  expect(confirmDownload).toHaveBeenCalledTimes(1);
});

test("an export whose files fit, but not once repacked, is refused before its weights are fetched", async () => {
  const config = join(temporaryFolder(), "config.json");
  writeFileSync(config, JSON.stringify(GPT_OSS_20B));
  const { bytes, graph } = convertedSize(await readArchitecture(config), "int4");
  const hub = await startHub("a/b", {
    "model.onnx": Buffer.from(Object.assign(new GraphBuilder(), { graph }).encode()),
    "model.onnx.data": Buffer.alloc(1),
    "tokenizer.json": Buffer.from("{}"),
  });
  hub.sizes["model.onnx.data"] = bytes;
  vi.stubEnv("HF_ENDPOINT", hub.url);
  onTestFinished(() => vi.unstubAllEnvs());
  const settings = { model: "a/b", modelsDir: temporaryFolder(), tools: [], device: "cpu" };
  const confirmDownload = vi.fn(() => false);
  const startWith = (memoryBytes) =>
    withExport(settings, { confirmDownload }, expect.unreachable, {
      cpu: () => ({ ...EVERY_DEVICE.cpu(), memoryBytes }),
    });

  expect(bytes).toBeLessThan(14e9);
  await expect(startWith(17e9)).rejects.toThrow(/The model needs about (19|20)\b/);
  expect(confirmDownload).not.toHaveBeenCalled();
  expect(hub.requests.map(({ path }) => path).sort()).toEqual(["model.onnx", "tokenizer.json"]);
});

test("an update that is declined leaves the export's graph as it was", async () => {
  const { hub, files, settings } = await published(["cpu"]);
  const graph = files["cpu/model.onnx"];
  files["cpu/model.onnx"] = Buffer.concat([graph, graph]);
  hub.sizes["cpu/model.onnx.data"] = 1.2e9;
  await expect(pullExport({ ...settings, device: "auto" }, {})).rejects.toMatchObject({ code: "download_declined" });
  expect(readFileSync(join(settings.modelsDir, "a/b/cpu/model.onnx")).equals(graph)).toBe(true);
});
