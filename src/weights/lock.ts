import { mkdir } from "node:fs/promises";
import { setTimeout } from "node:timers/promises";
import lockfile from "proper-lockfile";
import { RuntimeError } from "../errors.ts";
import type { FetchContext, PullProgress } from "./fetch-files.ts";

/** The holder touches its lock this often. */
const TOUCH_MS: number = 1000;
/** A lock that is left untouched this long belongs to a process that was killed, and is taken over. */
const STALE_MS: number = 15_000;
const POLL_MS: number = 250;

export interface LockContext extends Pick<FetchContext, "onProgress"> {
  onWarning?(message: string): void;
}

/**
 * Runs `work` as the only process that writes in a model's folder, after waiting for any other. A holder that was
 * suspended can lose its lock. The `onProgress` that `work` is given then throws, so that it stops writing.
 */
export async function whileLocked<Context extends LockContext, Result>(
  folder: string,
  name: string,
  context: Context,
  work: (context: Context) => Promise<Result>,
): Promise<Result> {
  await mkdir(folder, { recursive: true });
  let isLost = false;
  const onCompromised = (): void => {
    isLost = true;
  };
  const tryLock = (): Promise<(() => Promise<void>) | undefined> =>
    lockfile
      .lock(folder, { stale: STALE_MS, update: TOUCH_MS, onCompromised })
      .catch((error: NodeJS.ErrnoException) => {
        if (error.code !== "ELOCKED") throw error;
        return undefined;
      });

  let unlock = await tryLock();
  if (unlock === undefined)
    context.onWarning?.(
      `Another process is pulling ${name}. Waiting for it, or for ${STALE_MS / 1000} seconds if it was killed.`,
    );
  while (unlock === undefined) {
    await setTimeout(POLL_MS);
    unlock = await tryLock();
  }

  function onProgress(progress: PullProgress): void {
    if (isLost) {
      throw new RuntimeError({
        code: "download_busy",
        problem: `Another process took over pulling ${name} while this one stood still.`,
        remedy: "Run the command again.",
      });
    }
    context.onProgress?.(progress);
  }
  try {
    return await work({ ...context, onProgress });
  } finally {
    if (!isLost) await unlock();
  }
}
