/** Asks NVIDIA's driver about its GPU, and judges whether the pinned provider can run on it. */
import { errorMessage } from "../../../errors.ts";
import { loadLibrary, type NativeLibrary } from "../native-library.ts";
import { deviceUnavailable, SetupNeeded, textIn } from "./device.ts";

export interface NvidiaGpu {
  readonly name: string;
  readonly freeBytes: number;
  /** The GPU's generation, such as "8.9". */
  readonly capability: string;
  /** The newest CUDA that the driver runs: 12040 is 12.4. */
  readonly cudaVersion: number;
}

/**
 * The provider holds machine code for these, and no PTX that a driver could compile for others. It has code for 7.5
 * too, but none there for experts.
 */
const SUPPORTED_CAPABILITIES: RegExp = /^(?:8\.\d|9\.0|12\.0)$/;
const LEAST_CUDA_VERSION: number = 13_000;
/** Of `CUdevice_attribute` in cuda.h. */
const CAPABILITY_MAJOR: number = 75;
const CAPABILITY_MINOR: number = 76;

function describeGpu(driver: NativeLibrary): NvidiaGpu {
  const call = (name: string, parameters: string[], ...values: unknown[]): void => {
    const status: number = driver.func(name, "int", parameters)(...values);
    if (status !== 0) throw new Error(`${name} gave error ${status}`);
  };
  const readInt = (name: string, ...values: number[]): number => {
    const result = new Int32Array(1);
    call(name, ["void *", ...values.map(() => "int")], result, ...values);
    return result[0] as number;
  };
  call("cuInit", ["uint"], 0);
  const device = readInt("cuDeviceGet", 0);
  const name = Buffer.alloc(256);
  call("cuDeviceGetName", ["void *", "int", "int"], name, name.length, device);
  const major = readInt("cuDeviceGetAttribute", CAPABILITY_MAJOR, device);
  const minor = readInt("cuDeviceGetAttribute", CAPABILITY_MINOR, device);

  const context = new BigUint64Array(1);
  const freeBytes = new BigUint64Array(1);
  call("cuDevicePrimaryCtxRetain", ["void *", "int"], context, device);
  try {
    call("cuCtxSetCurrent", ["void *"], context[0]);
    call("cuMemGetInfo_v2", ["void *", "void *"], freeBytes, new BigUint64Array(1));
  } finally {
    call("cuCtxSetCurrent", ["void *"], null);
    call("cuDevicePrimaryCtxRelease_v2", ["int"], device);
  }
  return {
    name: textIn(name),
    freeBytes: Number(freeBytes[0]),
    capability: `${major}.${minor}`,
    cudaVersion: readInt("cuDriverGetVersion"),
  };
}

/** The first GPU that the driver shows, which CUDA_VISIBLE_DEVICES decides. Throws if there is none. */
export function findNvidiaGpu(): NvidiaGpu {
  let driver: NativeLibrary;
  try {
    driver = loadLibrary("libcuda.so.1");
  } catch {
    throw deviceUnavailable("There is no NVIDIA driver (libcuda.so.1).", "Install it if you have such a GPU.");
  }
  try {
    return describeGpu(driver);
  } catch (error) {
    throw deviceUnavailable(`No NVIDIA GPU answers (${errorMessage(error)}).`, "Check the driver with nvidia-smi.");
  }
}

/** The provider starts on any GPU, and fails only when a model's kernels run: after the download. */
export function checkGpuSupported({ name, capability, cudaVersion }: NvidiaGpu): void {
  if (!SUPPORTED_CAPABILITIES.test(capability)) {
    throw deviceUnavailable(
      `${name} has compute capability ${capability}, and onnxruntime's CUDA provider needs 8.x, 9.0 or 12.0.`,
      "Use --device webgpu or --device cpu.",
    );
  }
  if (cudaVersion < LEAST_CUDA_VERSION) {
    const version = `${Math.floor(cudaVersion / 1000)}.${(cudaVersion % 1000) / 10}`;
    throw new SetupNeeded(
      `The driver of ${name} runs CUDA ${version}, and onnxruntime's CUDA provider needs 13.0.`,
      "Update NVIDIA's driver to version 580 or later.",
    );
  }
}
