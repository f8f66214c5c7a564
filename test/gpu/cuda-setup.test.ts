/** What needs neither a download nor a compiler. `npm run check-cuda` has the rest. */
import { execFile } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { checkGpuSupported } from "../../src/engine/onnx/devices/cuda-driver.ts";
import { ONNXRUNTIME_WHEEL } from "../../src/engine/onnx/devices/cuda-wheels.ts";
import { packagePath } from "../../src/package-path.ts";
import { chooseVariant } from "../../src/weights/conversions.ts";
import { run } from "../support/cli.ts";
import { temporaryFolder } from "../support/files.ts";
import { makeWheel, useIndex } from "../support/servers/wheels.ts";

test.each([
  ["8.0", 13_000, undefined],
  ["8.6", 13_010, undefined],
  ["9.0", 13_000, undefined],
  ["12.0", 14_000, undefined],
  ["7.5", 13_000, /capability 7.5/],
  ["10.0", 13_000, /capability 10.0/],
  ["6.1", 12_040, /capability 6.1/],
  ["8.9", 12_040, /runs CUDA 12.4/],
])("compute capability %s with a driver for CUDA %i is refused as %s", (capability, cudaVersion, message) => {
  const check = expect(() => checkGpuSupported({ name: "a GPU", capability, cudaVersion }));
  if (message === undefined) check.not.toThrow();
  else check.toThrow(message);
});

test.each([
  ["cuda", undefined, "converted-int4-cuda/model.onnx"],
  ["cuda", "int8", "converted-int8-cuda/model.onnx"],
  ["cuda", "fp16", "converted-fp16/model.onnx"],
  ["webgpu", "int8", "converted-int8/model.onnx"],
])("on %s, the precision %s is converted to %s", async (device, precision, graph) => {
  const paths = ["config.json", "model.safetensors"];
  const place = { what: "it", paths, source: temporaryFolder(), home: temporaryFolder() };
  expect(await chooseVariant(place, { device, precision })).toMatchObject({ graph });
});

describe.runIf(process.platform === "linux" && process.arch === "x64")("on Linux on x64", () => {
  test("`runtime install-cuda` installs nothing of a wheel that is not the pinned one", async () => {
    await useIndex([makeWheel(ONNXRUNTIME_WHEEL.filename, { "libonnxruntime.so.1.31.1": "" })]);
    const cache = temporaryFolder();
    const env = { XDG_CACHE_HOME: cache, CUDA_VISIBLE_DEVICES: "" };
    const { code, stderr } = await run(["install-cuda"], { env });
    expect([code, stderr]).toEqual([1, expect.stringMatching(/error: CUDA could not be installed.*SHA-256/)]);
    expect(readdirSync(join(cache, "harmony-runtime/cuda"))).toEqual([]);
  });

  test("onnxruntime stays loaded when nothing refers to it, since a provider still points into it", async () => {
    const script = `
      import { readFileSync } from "node:fs";
      import { Ort } from ${JSON.stringify(packagePath("dist/src/engine/onnx/c-api.js"))};
      new Ort();
      await new Promise(setImmediate);
      gc();
      await new Promise((resolve) => setTimeout(resolve, 20));
      console.log(readFileSync("/proc/self/maps", "utf8").includes("libonnxruntime.so"));`;
    const { stdout } = await promisify(execFile)(process.execPath, [
      "--expose-gc",
      "--input-type=module",
      "-e",
      script,
    ]);
    expect(stdout).toBe("true\n");
  });
});
