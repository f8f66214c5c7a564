/** Faults that the check must find. Each changes one built module in a copy of the package. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { writeConversion, writePublishedExport } from "./models.ts";
import { chatAfterConversion, chatAfterDownload, refuseBeforeDownload, serveSeveralRuns } from "./scenarios.ts";

export const FAULTS = [
  {
    name: "onnxruntime is unloaded during a download",
    module: "engine/onnx/native-library.js",
    change: ["loaded.set(path, library);", ""],
    scenario: chatAfterDownload,
    foundAs: /onnxruntime stays loaded/,
  },
  {
    name: "quantised conversions have float32 activations",
    module: "weights/convert/recipe.js",
    change: ["float: ELEMENT.float16, lengthsOn", "lengthsOn"],
    scenario: (machine) => chatAfterConversion(machine, "int4"),
    foundAs: /operators left on the CPU.*QMoE/,
  },
  {
    name: "the plan allows too little for a prefill",
    module: "engine/onnx/memory/footprint.js",
    change: ['device === "cuda" ? cudaScratchBytes : 0', "0"],
    scenario: (machine) => serveSeveralRuns(machine, writePublishedExport()),
    foundAs: /memory past the plan/,
  },
  {
    name: "the GPU's generation is not checked",
    module: "engine/onnx/devices/cuda-driver.js",
    change: ["!SUPPORTED_CAPABILITIES.test(capability)", "false"],
    variables: { STAND_IN_CAPABILITY: "75" },
    scenario: (machine) => refuseBeforeDownload(machine, /capability/),
    foundAs: /files downloaded for a GPU that cannot run them/,
  },
  {
    name: "the driver's version is not checked",
    module: "engine/onnx/devices/cuda-driver.js",
    change: ["cudaVersion < LEAST_CUDA_VERSION", "false"],
    variables: { STAND_IN_CUDA: "12080" },
    scenario: (machine) => refuseBeforeDownload(machine, /driver/),
    foundAs: /files downloaded for a GPU that cannot run them/,
  },
  {
    name: "only one run is captured",
    module: "engine/onnx/packed/packed-decoder.js",
    change: ['session.device === "webgpu" && ', ""],
    scenario: async (machine) => serveSeveralRuns(machine, await writeConversion()),
    foundAs: /runs in one replayed step/,
  },
  {
    name: "memory is given back after each step, and so allocated in capture",
    module: "engine/onnx/session.js",
    change: [
      "this.#runOptions.set(",
      'this.#ort.call("AddRunConfigEntry", options, "memory.enable_memory_arena_shrinkage", "gpu:0"); $&',
    ],
    scenario: (machine) => chatAfterConversion(machine, "int4"),
    foundAs: /illegal calls.*in capture/s,
  },
];

export function plant({ module, change }, packageFolder) {
  const path = join(packageFolder, "dist/src", module);
  const source = readFileSync(path, "utf8");
  const changed = source.replace(...change);
  if (changed === source) throw new Error(`${module} no longer has ${change[0]}.`);
  writeFileSync(path, changed);
}
