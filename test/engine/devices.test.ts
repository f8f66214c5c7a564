import { describe, expect, test } from "vitest";
import { onDevice } from "../../src/engine/onnx/devices/choose.ts";
import { deviceUnavailable } from "../../src/engine/onnx/devices/device.ts";
import { bestAdapter } from "../../src/engine/onnx/devices/webgpu.ts";
import { RuntimeError } from "../../src/errors.ts";

const found =
  (kind, isSoftware = false) =>
  () => ({ kind, name: `my ${kind}`, isSoftware, memoryBytes: 1e9 });
const missing = () => {
  throw deviceUnavailable("No driver.", "Install one.");
};
const ALL = { cuda: found("cuda"), webgpu: found("webgpu"), cpu: found("cpu") };
const tell = async (device, reason) => `${device.kind}: ${reason}`;
const failingOn = (kind, code) => (device, reason) =>
  device.kind === kind ? Promise.reject(new RuntimeError({ code, problem: "No." })) : tell(device, reason);

describe("choosing a device", () => {
  test.each([
    [{}, tell, "cuda: It is the first choice."],
    [{ cuda: missing }, tell, "webgpu: Not cuda: No driver. Install one."],
    [{}, failingOn("cuda", "out_of_memory"), "webgpu: Not cuda: No."],
    [
      { cuda: missing, webgpu: found("webgpu", true) },
      tell,
      expect.stringMatching(/^cpu: Not cuda.*Not webgpu: my webgpu is a software driver/s),
    ],
  ])("auto takes the first that works, never a software driver, and says why (%#)", async (finders, use, expected) => {
    expect(await onDevice("auto", use, { ...ALL, ...finders })).toEqual(expected);
  });

  test("auto does not go on after a failure that is not the device's", async () => {
    await expect(onDevice("auto", failingOn("cuda", "download_declined"), ALL)).rejects.toMatchObject({
      code: "download_declined",
    });
  });

  test("a device that is named is used, even in software, or refused: never replaced", async () => {
    expect(await onDevice("webgpu", tell, { ...ALL, webgpu: found("webgpu", true) })).toMatch(/^webgpu/);
    await expect(onDevice("cuda", tell, { ...ALL, cuda: missing })).rejects.toThrow("No driver. Install one.");
    await expect(onDevice("cuda", failingOn("cuda", "out_of_memory"), ALL)).rejects.toThrow("No.");
  });

  test("a discrete adapter comes before an integrated or a software one", () => {
    const adapters = ["software", "integrated", "discrete"].map((type) => ({ type, name: type, memoryBytes: 1 }));
    expect([3, 2, 1].map((count) => bestAdapter(adapters.slice(0, count)))).toMatchObject([
      { name: "discrete", isSoftware: false },
      { name: "integrated", isSoftware: false },
      { name: "software", isSoftware: true },
    ]);
  });
});
