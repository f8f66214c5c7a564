import { Command } from "commander";
import { onDevice } from "../engine/onnx/devices/choose.ts";
import { checkCudaPlatform } from "../engine/onnx/devices/cuda.ts";
import { checkGpuSupported, findNvidiaGpu, type NvidiaGpu } from "../engine/onnx/devices/cuda-driver.ts";
import { cudaFolder } from "../engine/onnx/devices/cuda-wheels.ts";
import { installCuda } from "../engine/onnx/devices/install-cuda.ts";
import { errorMessage } from "../errors.ts";
import { downloadHooks } from "./download-hooks.ts";

export const installCudaCommand = (): Command => new Command("install-cuda").action(install);

/** An image is often built on a machine that has no GPU, so that is no reason to stop. */
function findGpuOrWarn(): NvidiaGpu | undefined {
  try {
    return findNvidiaGpu();
  } catch (error) {
    console.error(`warning: ${errorMessage(error)}`);
    return undefined;
  }
}

async function install(): Promise<void> {
  checkCudaPlatform();
  const gpu = findGpuOrWarn();
  if (gpu !== undefined) checkGpuSupported(gpu);
  const { onProgress } = downloadHooks();
  await installCuda((doneBytes, totalBytes) => onProgress?.({ stage: "download", doneBytes, totalBytes }));
  console.log(`CUDA is installed in ${cudaFolder()}`);
  if (gpu !== undefined) console.log(await onDevice("cuda", async ({ name }) => `${name} is ready.`));
}
