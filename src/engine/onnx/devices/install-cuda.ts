import { rm } from "node:fs/promises";
import { posix } from "node:path";
import { installWheel } from "../../../../tools/wheels/install.ts";
import { errorMessage, RuntimeError } from "../../../errors.ts";
import { type CudaWheel, downloadBytes, missingWheels, wheelFolder } from "./cuda-wheels.ts";

const LICENCE: RegExp = /^(?:licen[cs]e|thirdpartynotices)/i;

function placeFile({ libraries }: CudaWheel, path: string): string | undefined {
  const name = posix.basename(path);
  return libraries.includes(name) || LICENCE.test(name) ? name : undefined;
}

/** Fetches the wheels that are missing, from the index that the user's pip would use, and checks their hashes. */
export async function installCuda(onBytes: (doneBytes: number, totalBytes: number) => void): Promise<void> {
  const wheels = missingWheels();
  const totalBytes = downloadBytes(wheels);
  let earlierBytes = 0;
  for (const wheel of wheels) {
    try {
      // A folder that has lost a library would count as installed.
      await rm(wheelFolder(wheel), { recursive: true, force: true });
      await installWheel(wheel, wheelFolder(wheel), {
        place: (path) => placeFile(wheel, path),
        onBytes: (doneBytes) => onBytes(earlierBytes + doneBytes, totalBytes),
      });
    } catch (error) {
      throw new RuntimeError({
        code: "download_failed",
        problem: `CUDA could not be installed: ${errorMessage(error)}`,
        remedy: "Run the command again. PIP_INDEX_URL names another index, and XDG_CACHE_HOME another folder.",
      });
    }
    earlierBytes += wheel.bytes;
  }
}
