import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { mkdir, open, rename, rm, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { setTimeout } from "node:timers/promises";
import { RuntimeError } from "../errors.ts";
import { fileUrl, gatedRepository, type HubFile, networkReason, requestHub } from "./hub.ts";
import type { Hub } from "./hub-settings.ts";

/** The backoff after consecutive attempts that received no bytes. The download fails when these run out. */
const RETRY_WAITS_MS: readonly number[] = [1000, 2000, 4000, 8000, 15_000];

export const sizeOnDisk = async (path: string): Promise<number | undefined> =>
  (await stat(path).catch(() => undefined))?.size;

/** Named after the content, so that a file that has changed on the hub is never resumed from old bytes. */
export const partialPath = (path: string, file: HubFile): string => `${path}.${file.hash.slice(0, 12)}.part`;

export async function isIntact(path: string, file: HubFile, onBytes?: (bytes: number) => void): Promise<boolean> {
  if ((await sizeOnDisk(path)) !== file.size) return false;
  const hash = file.hash.length === 64 ? createHash("sha256") : createHash("sha1").update(`blob ${file.size}\0`);
  const stream = createReadStream(path, { highWaterMark: 2 ** 20 });
  for await (const chunk of stream) {
    hash.update(chunk);
    onBytes?.(stream.bytesRead);
  }
  return hash.digest("hex") === file.hash;
}

export interface Transfer {
  readonly hub: Hub;
  readonly repository: string;
  readonly file: HubFile;
  readonly path: string;
  /** Told how much of the file is on disk. */
  onBytes(bytes: number): void;
}

/** The file gets its name only once it is whole and its hash is right. */
export async function download(transfer: Transfer): Promise<void> {
  const { hub, file, path } = transfer;
  const { retryWaitsMs = RETRY_WAITS_MS } = hub;
  const partial = partialPath(path, file);
  await mkdir(dirname(path), { recursive: true });

  let furthest = await sizeOnDisk(partial);
  for (let idle = 0; furthest === undefined || furthest < file.size; ) {
    const reason = await fetchRest(transfer, partial).then(() => "the reply ended early", reasonToRetry);
    const reached = await sizeOnDisk(partial);
    idle = (reached ?? 0) > (furthest ?? 0) ? 0 : idle + 1;
    furthest = reached === undefined ? furthest : Math.max(reached, furthest ?? 0);
    if (idle > retryWaitsMs.length) {
      throw new RuntimeError({
        code: "download_failed",
        problem: `The download of ${file.path} stopped at ${reached ?? 0} of ${file.size} bytes: ${reason}.`,
        remedy: "Run the command again to resume it.",
      });
    }
    if (idle > 0) await setTimeout(retryWaitsMs[idle - 1]);
  }

  if (!(await isIntact(partial, file))) {
    await rm(partial);
    throw new RuntimeError({
      code: "download_failed",
      problem: `The download of ${file.path} does not match the size and hash that the hub lists, and was discarded.`,
      remedy: "Run the command again.",
    });
  }
  await rename(partial, path);
}

/** Rethrows errors that a retry would not fix. */
function reasonToRetry(error: unknown): string {
  if (error instanceof RuntimeError) throw error;
  if ((error as NodeJS.ErrnoException).code !== "ENOSPC") return networkReason(error);
  throw new RuntimeError({
    code: "disk_full",
    problem: "The disk filled up during the download.",
    remedy: "Free some space, and run the command again to resume it.",
  });
}

async function fetchRest({ hub, repository, file, onBytes }: Transfer, partial: string): Promise<void> {
  const offset = (await sizeOnDisk(partial)) ?? 0;
  const range: Record<string, string> = offset === 0 ? {} : { range: `bytes=${offset}-` };
  const response = await requestHub(hub, fileUrl(hub, repository, file.path), {
    ...range,
    "accept-encoding": "identity",
  });
  if (!response.ok) {
    await response.body?.cancel();
    if (response.status === 401 || response.status === 403) {
      const problem = `The hub does not let you download ${file.path} (HTTP ${response.status}).`;
      throw gatedRepository(hub, repository, problem);
    }
    throw new Error(`HTTP ${response.status}`);
  }
  // A server that ignores the range sends everything again.
  let bytes = response.status === 206 ? offset : 0;
  const output = await open(partial, bytes === 0 ? "w" : "a");
  try {
    for await (const chunk of response.body ?? []) {
      await output.appendFile(chunk);
      bytes += chunk.length;
      onBytes(bytes);
      if (bytes > file.size) break;
    }
  } finally {
    await output.close();
  }
}
