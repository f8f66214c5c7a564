import { mkdir } from "node:fs/promises";
import lockfile from "proper-lockfile";
import { RuntimeError } from "../errors.ts";

/** Runs `work` as the only process that writes in a model's folder. */
export async function whileLocked(folder: string, name: string, work: () => Promise<void>): Promise<void> {
  await mkdir(folder, { recursive: true });
  const unlock = await lockfile.lock(folder, { stale: 60_000 }).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "ELOCKED") throw error;
    throw new RuntimeError({
      code: "download_busy",
      problem: `Another process is pulling ${name}.`,
      remedy: "Wait for it, or for a minute if it was killed.",
    });
  });
  try {
    await work();
  } finally {
    await unlock();
  }
}
