import prettyBytes from "pretty-bytes";
import { errorMessage } from "../../../errors.ts";
import { Ort, type Pointer } from "../c-api.ts";
import { loadLibrary } from "../native-library.ts";
import { checkGpuSupported, findNvidiaGpu } from "./cuda-driver.ts";
import {
  cudaFolder,
  cudaOnnxruntimePath,
  cudaProviderPath,
  downloadBytes,
  libraryPaths,
  missingWheels,
  NVIDIA_WHEELS,
} from "./cuda-wheels.ts";
import { type Device, deviceUnavailable, SetupNeeded } from "./device.ts";
import { tryProvider } from "./try-provider.ts";

/** NVIDIA's libraries are on no search path. Once they are loaded, the provider finds them by name. */
export function openCudaOrt(): Ort {
  for (const path of NVIDIA_WHEELS.flatMap(libraryPaths)) loadLibrary(path);
  return new Ort(cudaOnnxruntimePath());
}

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
    ort.call("RegisterExecutionProviderLibrary", env, "CUDAExecutionProvider", cudaProviderPath());
  } catch (error) {
    if (!/already registered/.test(errorMessage(error))) throw error;
  }
}

export function checkCudaPlatform(): void {
  if (process.platform !== "linux" || process.arch !== "x64")
    throw deviceUnavailable("CUDA is supported only on Linux on x64.", "Use --device webgpu.");
}

export function findCuda(): Device {
  checkCudaPlatform();
  const gpu = findNvidiaGpu();
  checkGpuSupported(gpu);
  const missing = missingWheels();
  if (missing.length > 0) {
    throw new SetupNeeded(
      `CUDA is not installed for ${gpu.name}.`,
      `Run \`runtime install-cuda\`, which downloads ${prettyBytes(downloadBytes(missing))}.`,
    );
  }
  try {
    const ort = openCudaOrt();
    tryProvider(ort, appendCuda);
    const versions = `driver for CUDA ${gpu.cudaVersion}, onnxruntime ${ort.version}`;
    return { kind: "cuda", name: gpu.name, isSoftware: false, memoryBytes: gpu.freeBytes, versions };
  } catch (error) {
    throw new SetupNeeded(
      `The CUDA provider does not start (${errorMessage(error)}).`,
      `Check the driver with nvidia-smi, or delete ${cudaFolder()} and run \`runtime install-cuda\` again.`,
    );
  }
}
