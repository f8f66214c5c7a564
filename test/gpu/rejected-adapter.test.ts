import { join } from "node:path";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { onDevice } from "../../src/engine/onnx/devices/choose.ts";
import { DEMO, temporaryFolder } from "../support/files.ts";
import { CPU, decoderOf } from "../support/models/decoder.ts";

vi.mock("../../src/engine/onnx/devices/vulkan.ts", () => ({
  vulkanAdapters: () => [{ name: "an old GPU", type: "discrete", memoryBytes: 8e9 }],
}));

const REFUSAL = {
  code: "device_unavailable",
  message: expect.stringMatching(
    /^WebGPU cannot use this GPU \(Failed to get a WebGPU adapter.*Update your GPU's driver/,
  ),
};

describe.runIf(process.platform === "linux")("an adapter that Vulkan lists and WebGPU does not take", () => {
  beforeEach(() => {
    for (const name of ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"]) vi.stubEnv(name, join(temporaryFolder(), "none.json"));
    return () => vi.unstubAllEnvs();
  });

  test("is refused before an export is looked for", async () => {
    await expect(onDevice("webgpu", async () => "looked for an export")).rejects.toMatchObject(REFUSAL);
  });

  test("is blamed on the driver at load too, and not on the export", async () => {
    await expect(decoderOf(DEMO, { device: { ...CPU, kind: "webgpu" } })).rejects.toMatchObject(REFUSAL);
  });
});
