/** onnxruntime for CUDA and NVIDIA's libraries, from PyPI. They go in the user's cache: the package may be read-only. */
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import type { PinnedWheel } from "../../../../tools/wheels/install.ts";
import { cachePath } from "./cache-path.ts";

export interface CudaWheel extends PinnedWheel {
  readonly bytes: number;
  /** The files that are kept of it, beside its licences. */
  readonly libraries: readonly string[];
}

const ONNXRUNTIME_LIBRARY: string = "libonnxruntime.so.1.31.1";
const PROVIDER_LIBRARY: string = "libonnxruntime_providers_cuda.so";

/** onnxruntime looks for a provider only beside itself, so CUDA runs on the wheel's build and not on npm's. */
export const ONNXRUNTIME_WHEEL: CudaWheel = {
  filename: "onnxruntime_gpu-1.31.1-cp311-cp311-manylinux_2_28_x86_64.whl",
  sha256: "e26c475fe361b2015f45b4b824bd13f0bb20204e59b62814e6f0acd5f3d491a6",
  bytes: 255_560_985,
  libraries: [ONNXRUNTIME_LIBRARY, PROVIDER_LIBRARY, "libonnxruntime_providers_shared.so"],
};

/** All that the provider links to, but for the driver. A library comes after those that it needs. */
export const NVIDIA_WHEELS: readonly CudaWheel[] = [
  {
    filename: "nvidia_cuda_runtime-13.0.96-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl",
    sha256: "7f82250d7782aa23b6cfe765ecc7db554bd3c2870c43f3d1821f1d18aebf0548",
    bytes: 2_243_632,
    libraries: ["libcudart.so.13"],
  },
  {
    filename: "nvidia_cublas-13.1.0.3-py3-none-manylinux_2_27_x86_64.whl",
    sha256: "ee8722c1f0145ab246bccb9e452153b5e0515fd094c3678df50b2a0888b8b171",
    bytes: 423_133_236,
    libraries: ["libcublasLt.so.13", "libcublas.so.13"],
  },
  {
    filename: "nvidia_curand-10.4.0.35-py3-none-manylinux_2_27_x86_64.whl",
    sha256: "1aee33a5da6e1db083fe2b90082def8915f30f3248d5896bcec36a579d941bfc",
    bytes: 59_544_258,
    libraries: ["libcurand.so.10"],
  },
];

export const cudaFolder = (): string => cachePath("cuda");
export const wheelFolder = ({ filename }: PinnedWheel): string => join(cudaFolder(), basename(filename, ".whl"));

export const cudaOnnxruntimePath = (): string => join(wheelFolder(ONNXRUNTIME_WHEEL), ONNXRUNTIME_LIBRARY);
export const cudaProviderPath = (): string => join(wheelFolder(ONNXRUNTIME_WHEEL), PROVIDER_LIBRARY);

export const libraryPaths = (wheel: CudaWheel): string[] =>
  wheel.libraries.map((name) => join(wheelFolder(wheel), name));

export const missingWheels = (): CudaWheel[] =>
  [ONNXRUNTIME_WHEEL, ...NVIDIA_WHEELS].filter((wheel) => !libraryPaths(wheel).every(existsSync));

export const downloadBytes = (wheels: readonly CudaWheel[]): number =>
  wheels.reduce((sum, { bytes }) => sum + bytes, 0);
