import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { onDevice } from "../../src/engine/onnx/devices/choose.ts";
import { CASES, findWrongCases } from "../../src/engine/onnx/devices/proof/compare.ts";
import { expertsCase } from "../../src/engine/onnx/devices/proof/weight-cases.ts";
import { proveDevice, verdictPath } from "../../src/engine/onnx/devices/prove-device.ts";
import { ELEMENT } from "../../src/weights/onnx-proto.ts";
import { temporaryFolder } from "../support/files.ts";
import { CPU } from "../support/models/decoder.ts";
import { slowTest } from "../support/slow.ts";

/** The CPU in float16 plays the GPU, whose graph `spoil` changes. */
function spoilt(name, spoil) {
  const sound = CASES.find((it) => it.name === name);
  function build(graph) {
    const output = sound.build(graph);
    if (graph.float === ELEMENT.float16) spoil(graph.graph.nodes.at(-1));
    return output;
  }
  return { ...sound, build };
}
const setAttribute = (name, value) => (node) =>
  Object.assign(
    node.attributes.find((it) => it.name === name),
    value,
  );

test.each([
  ["a window one token too wide", "GroupQueryAttention with a window", setAttribute("local_window_size", { i: 129 })],
  ["attention with no sinks", "GroupQueryAttention", (node) => node.inputs.pop()],
  ["attention with no rotation", "GroupQueryAttention", setAttribute("do_rotary", { i: 0 })],
  ["experts with no limit", "QMoE of 4 bits in blocks of 32", setAttribute("swiglu_limit", { f: 1000 })],
  ["one expert too few", "QMoE of 4 bits in blocks of 32", setAttribute("k", { i: 3 })],
  ["a lost bias", "MatMulNBits of 4 bits with a bias", (node) => node.inputs.splice(3)],
])("the proof notices %s", (_, name, spoil) => {
  expect(findWrongCases("cpu", [spoilt(name, () => undefined), spoilt(name, spoil)])).toEqual([name]);
});

describe.runIf(process.platform === "linux")("a verdict", () => {
  const GPU = { ...CPU, name: "a GPU", versions: "driver 1" };
  beforeEach(() => {
    vi.stubEnv("XDG_CACHE_HOME", temporaryFolder());
    return () => vi.unstubAllEnvs();
  });

  slowTest(
    "is remembered, turns a device away, and lasts until the driver changes or the file is damaged",
    async () => {
      await proveDevice(GPU);
      const folder = join(process.env.XDG_CACHE_HOME, "harmony-runtime/devices");
      const path = join(folder, readdirSync(folder)[0]);
      expect(JSON.parse(readFileSync(path, "utf8"))).toEqual({ name: "a GPU", versions: "driver 1", wrongCases: [] });

      writeFileSync(path, JSON.stringify({ wrongCases: ["Gemm"] }));
      const finders = { cuda: () => GPU, webgpu: () => ({ ...GPU, isSoftware: true }), cpu: () => CPU };
      const tell = async ({ name }, reason) => `${name}: ${reason}`;
      const refusal = `a GPU gives other results than the CPU for Gemm. Update its driver, or use another --device. To try it again, delete ${path}.`;
      await expect(onDevice("cuda", tell, finders)).rejects.toMatchObject({
        code: "device_unavailable",
        message: refusal,
      });
      const warnings = [];
      const told = await onDevice("auto", tell, finders, (message) => warnings.push(message));
      expect(told).toContain(`the CPU: Not cuda: ${refusal}`);
      expect(warnings).toEqual([refusal]);

      await expect(proveDevice({ ...GPU, versions: "driver 2" })).resolves.toBeUndefined();
      writeFileSync(path, "{");
      await expect(proveDevice(GPU)).resolves.toBeUndefined();
    },
  );

  test.each([
    ["fails", "--require=./no-such-file", /could not run the test of its arithmetic/],
    ["crashes", "--import=data:text/javascript,process.abort()", /\(SIGABRT\)/],
  ])("is not kept when the proof %s, and the device is refused", async (_, nodeOptions, message) => {
    vi.stubEnv("NODE_OPTIONS", nodeOptions);
    await expect(proveDevice(GPU)).rejects.toThrow(message);
    expect(readdirSync(process.env.XDG_CACHE_HOME)).toEqual([]);
  });
});

describe.runIf(process.env.TEST_WEBGPU)(
  "on WebGPU (needs TEST_WEBGPU and a Vulkan driver)",
  { timeout: 600_000 },
  () => {
    // Its four cases of attention differ by 0.18 unless onnxruntime's shader is corrected.
    test("the adapter passes on its first use", async () => {
      vi.stubEnv("XDG_CACHE_HOME", temporaryFolder());
      onTestFinished(() => vi.unstubAllEnvs());
      const path = await onDevice("webgpu", async (device) => verdictPath(device));
      expect(JSON.parse(readFileSync(path, "utf8"))).toMatchObject({ wrongCases: [] });
    });

    test("the fault that the converter avoids is found: experts of 8 bits in blocks of 32", () => {
      expect(findWrongCases("webgpu", [expertsCase(8, 32)])).toEqual(["QMoE of 8 bits in blocks of 32"]);
    });
  },
);
