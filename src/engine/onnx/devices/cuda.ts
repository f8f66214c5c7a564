import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import koffi from "koffi";
import { messageOf } from "../../../errors.ts";
import { libraryPath, type Ort, type Pointer } from "../c-api.ts";
import { type Device, deviceUnavailable, textIn } from "./device.ts";
import { tryProvider } from "./try-provider.ts";

const providerPath = (): string => join(dirname(libraryPath()), "libonnxruntime_providers_cuda.so");

export function appendCuda(ort: Ort, env: Pointer, sessionOptions: Pointer, capture: boolean): void {
  // Doubling the arena, the default, would take memory that the plan has given to the cache.
  const settings = {
    device_id: "0",
    arena_extend_strategy: "kSameAsRequested",
    enable_cuda_graph: capture ? "1" : "0",
  };
  const options = ort.create("CreateCUDAProviderOptions");
  try {
    const keys = Object.keys(settings);
    ort.call("UpdateCUDAProviderOptions", options, keys, Object.values(settings), keys.length);
    ort.call("SessionOptionsAppendExecutionProvider_CUDA_V2", sessionOptions, options);
  } finally {
    ort.release("CUDAProviderOptions", options);
  }
  // Otherwise the weights' original layout stays in the arena after a kernel has repacked them.
  ort.call("AddSessionConfigEntry", sessionOptions, "session.use_device_allocator_for_initializers", "1");
  try {
    // CopyTensors knows only the providers registered on the environment, which the whole process shares.
    ort.call("RegisterExecutionProviderLibrary", env, "CUDAExecutionProvider", providerPath());
  } catch (error) {
    if (!/already registered/.test(messageOf(error))) throw error;
  }
}

/** The first GPU that the NVIDIA driver shows, which CUDA_VISIBLE_DEVICES decides. */
function askDriver(driver: ReturnType<typeof koffi.load>): Device {
  const call = (name: string, parameters: string[], ...values: unknown[]): void => {
    const status: number = driver.func(name, "int", parameters)(...values);
    if (status !== 0) throw new Error(`${name} gave error ${status}`);
  };
  const [device, context, name, free] = [
    new Int32Array(1),
    new BigUint64Array(1),
    Buffer.alloc(256),
    new BigUint64Array(1),
  ];
  call("cuInit", ["uint"], 0);
  call("cuDeviceGet", ["void *", "int"], device, 0);
  call("cuDeviceGetName", ["void *", "int", "int"], name, name.length, device[0]);
  call("cuDevicePrimaryCtxRetain", ["void *", "int"], context, device[0]);
  try {
    call("cuCtxSetCurrent", ["void *"], context[0]);
    call("cuMemGetInfo_v2", ["void *", "void *"], free, new BigUint64Array(1));
  } finally {
    call("cuCtxSetCurrent", ["void *"], null);
    call("cuDevicePrimaryCtxRelease_v2", ["int"], device[0]);
  }
  return { kind: "cuda", name: textIn(name), isSoftware: false, memoryBytes: Number(free[0]) };
}

function orExplain<T>(attempt: () => T, problem: string, remedy: string): T {
  try {
    return attempt();
  } catch (error) {
    throw deviceUnavailable(`${problem} (${messageOf(error)}).`, remedy);
  }
}

export function findCuda(): Device {
  if (process.platform !== "linux" || process.arch !== "x64") {
    throw deviceUnavailable("onnxruntime-node has CUDA only for Linux on x64.", "Use --device webgpu.");
  }
  let driver: ReturnType<typeof koffi.load>;
  try {
    driver = koffi.load("libcuda.so.1");
  } catch {
    throw deviceUnavailable("There is no NVIDIA driver (libcuda.so.1).", "Install it if you have such a GPU.");
  }
  const device = orExplain(() => askDriver(driver), "No NVIDIA GPU answers", "Check the driver with nvidia-smi.");
  if (!existsSync(providerPath())) {
    throw deviceUnavailable(
      "onnxruntime's CUDA provider is not installed.",
      "Run `npm run install-cuda` in the runtime's folder.",
    );
  }
  orExplain(
    () => tryProvider(appendCuda),
    "The CUDA provider does not load",
    "Install the CUDA library named there, or add it to LD_LIBRARY_PATH.",
  );
  return device;
}
