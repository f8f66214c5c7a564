/** Brings a repository's files into a folder: from Hugging Face's cache where it has them, and else from the hub. */
import { constants, copyFile, link, mkdir, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import prettyBytes from "pretty-bytes";
import { RuntimeError } from "../errors.ts";
import { download, isIntact, partialPath, sizeOnDisk } from "./download.ts";
import { checkFreeDisk } from "./free-disk.ts";
import type { HubFile } from "./hub.ts";
import { findCached } from "./hub-cache.ts";
import type { Hub } from "./hub-settings.ts";

/** A larger download is asked about first. */
const ASK_ABOVE_BYTES: number = 1e9;

export interface PullProgress {
  /** `reuse` checks files of Hugging Face's cache, and takes them in place of a download. */
  readonly stage: "reuse" | "download" | "convert";
  readonly doneBytes: number;
  readonly totalBytes: number;
}

export interface FetchContext {
  readonly hub: Hub;
  confirmDownload?(repository: string, bytes: number): boolean | Promise<boolean>;
  onProgress?(progress: PullProgress): void;
}

export interface WantedFiles {
  readonly repository: string;
  readonly folder: string;
  readonly files: readonly HubFile[];
  /** How much of the disk must be free afterwards. */
  readonly spareBytes?: number;
}

export const totalSize = (files: readonly HubFile[]): number => files.reduce((total, { size }) => total + size, 0);

export async function fetchMissing(wanted: WantedFiles, context: FetchContext): Promise<void> {
  const missing: HubFile[] = [];
  for (const file of wanted.files) if (!(await isIntact(join(wanted.folder, file.path), file))) missing.push(file);
  const reused = await reuseCached({ ...wanted, files: missing }, context);
  await downloadAll({ ...wanted, files: missing.filter((file) => !reused.includes(file)) }, context);
}

/** Returns the files that it has put in the folder. */
async function reuseCached(wanted: WantedFiles, { hub, onProgress }: FetchContext): Promise<HubFile[]> {
  const sources = new Map<HubFile, string>();
  for (const file of wanted.files) {
    const source = await findCached(hub, wanted.repository, file);
    if (source !== undefined) sources.set(file, source);
  }

  const totalBytes = totalSize([...sources.keys()]);
  const reused: HubFile[] = [];
  let earlierBytes = 0;
  for (const [file, source] of sources) {
    const report = (bytes: number): void =>
      onProgress?.({ stage: "reuse", doneBytes: earlierBytes + bytes, totalBytes });
    if (await isIntact(source, file, report)) {
      await linkOrCopy(source, file, wanted, totalBytes - earlierBytes);
      reused.push(file);
    }
    earlierBytes += file.size;
  }
  return reused;
}

/** A hard link takes no space. Unlike a symbolic one, it outlasts the cache's being cleared. */
async function linkOrCopy(source: string, file: HubFile, wanted: WantedFiles, remainingBytes: number): Promise<void> {
  const { repository, folder, spareBytes = 0 } = wanted;
  const path = join(folder, file.path);
  const partial = partialPath(path, file);
  await mkdir(dirname(path), { recursive: true });
  for (const old of [path, partial]) await rm(old, { force: true });
  try {
    await link(source, path);
  } catch {
    // The cache is on another disk, or is another user's.
    await checkFreeDisk(repository, remainingBytes + spareBytes, folder);
    await copyFile(source, partial, constants.COPYFILE_FICLONE);
    await rename(partial, path);
  }
}

async function downloadAll(wanted: WantedFiles, { hub, confirmDownload, onProgress }: FetchContext): Promise<void> {
  const { repository, folder, files, spareBytes = 0 } = wanted;
  const totalBytes = totalSize(files);
  let neededBytes = totalBytes;
  for (const file of files) neededBytes -= (await sizeOnDisk(partialPath(join(folder, file.path), file))) ?? 0;

  await checkFreeDisk(repository, neededBytes + spareBytes, folder);
  if (neededBytes > ASK_ABOVE_BYTES && !(await confirmDownload?.(repository, neededBytes))) {
    throw new RuntimeError({
      code: "download_declined",
      problem: `${repository} is a download of ${prettyBytes(neededBytes)}, which was not confirmed.`,
      remedy: "Pass --yes to fetch it, or try --model demo, which needs no download.",
    });
  }

  let earlierBytes = 0;
  for (const file of files) {
    const onBytes = (bytes: number): void =>
      onProgress?.({ stage: "download", doneBytes: earlierBytes + bytes, totalBytes });
    await download({ hub, repository, file, path: join(folder, file.path), onBytes });
    earlierBytes += file.size;
  }
}
