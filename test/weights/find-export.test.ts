import { expect, onTestFinished, test, vi } from "vitest";
import { deviceUnavailable } from "../../src/engine/onnx/devices/device.ts";
import { pullExport, withExport } from "../../src/runtime/find-export.ts";
import { DEMO, temporaryFolder } from "../support/files.ts";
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
  const hub = await startHub("a/b", Object.assign({}, ...KINDS.map((kind) => filesIn(DEMO, `${kind}/`))));
  vi.stubEnv("HF_ENDPOINT", hub.url);
  onTestFinished(() => vi.unstubAllEnvs());
  const settings = { model: "a/b", modelsDir: temporaryFolder(), tools: [] };
  for (const kind of KINDS) if (!onDisk.includes(kind)) hub.sizes[`${kind}/model.onnx.data`] = listedBytes;
  for (const device of onDisk) await pullExport({ ...settings, device }, {});
  const confirmDownload = vi.fn(() => false);
  const tell = async (_files, { kind }, reason) => `${kind}: ${reason}`;
  const start = (device) => withExport({ ...settings, device }, { confirmDownload }, tell, EVERY_DEVICE);
  return { hub, start, confirmDownload };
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
