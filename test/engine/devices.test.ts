import { describe, expect, test } from "vitest";
import { onDevice } from "../../src/engine/onnx/devices/choose.ts";
import { deviceUnavailable } from "../../src/engine/onnx/devices/device.ts";
import { bestAdapter } from "../../src/engine/onnx/devices/webgpu.ts";
import { planMemory } from "../../src/engine/onnx/memory-plan.ts";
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

describe("planning memory for gpt-oss-20b", () => {
  // 24 layers x 2 x 8 heads x 64 x 2 bytes a token. The weights and the allowance take 12.5 + 0.256 + 1.0 = 13.756 GB.
  const NEEDS = { weightBytes: 12.5e9, cacheBytesPerToken: 49_152, maxPositions: 131_072 };
  const plan = (gigabytes, wanted) => planMemory({ name: "the GPU", memoryBytes: gigabytes * 1e9 }, NEEDS, wanted);

  test.each([
    [80, {}, 131_072, 8],
    [18, {}, 86_272, 1], // Room for 86,344 tokens.
    [15, {}, 25_088, 1], // Room for 25,309.
    [15, { slots: 3 }, 8192, 3],
    [15, { contextTokens: 8000 }, 8000, 3],
    [80, { contextTokens: 1e6 }, 131_072, 8],
  ])("%i GB and %j give a context of %i in %i slots", (gigabytes, wanted, contextTokens, slots) => {
    expect(plan(gigabytes, wanted)).toMatchObject({ contextTokens, slots, cacheBytes: contextTokens * slots * 49_152 });
  });

  test.each([
    [8, {}, /needs about 13.8 GB, and the GPU has 8 GB. Use a smaller model/],
    [13.8, {}, /1 x 2048 tokens/],
    [15, { contextTokens: 32_768 }, /1 x 32768 tokens of cache, the model needs about 15.4 GB.*Lower --context/],
  ])("%d GB and %j are refused", (gigabytes, wanted, message) => {
    expect(() => plan(gigabytes, wanted)).toThrow(message);
  });
});
