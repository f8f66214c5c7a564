/** Fetches a wheel whose hash is known, and unpacks it. Nothing of it is run, and none of it is held in memory. */
import { createHash } from "node:crypto";
import { createWriteStream, existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, rename, rm, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { PackageIndex } from "./package-index.ts";
import { type UnpackOptions, unpack } from "./unpack.ts";

export interface PinnedWheel {
  /** Such as `mpmath-1.3.0-py3-none-any.whl`. */
  readonly filename: string;
  readonly sha256: string;
}

export interface InstallOptions extends UnpackOptions {
  /** By default, the one that the user's pip would use. */
  readonly index?: PackageIndex;
  /** The path of the wheel, where it is on this machine and need not be fetched. */
  readonly archive?: string;
  /** Told how much of the wheel has arrived: first 0, as soon as its server has answered. */
  onBytes?(doneBytes: number): void;
}

/** A staging folder this old was left by a process that was killed. */
const ABANDONED_AFTER_MS: number = 6 * 3600 * 1000;

async function download({ filename, sha256 }: PinnedWheel, path: string, options: InstallOptions): Promise<void> {
  const { index = new PackageIndex(), signal, onBytes } = options;
  const [project = ""] = filename.split("-");
  const file = (await index.listFiles(project, signal)).find((listed) => listed.filename === filename);
  if (file === undefined) throw new Error(`${index.url} does not list ${filename}.`);
  const response = await index.get(file.url, signal);
  const hash = createHash("sha256");
  let doneBytes = 0;
  onBytes?.(doneBytes);
  async function* hashedChunks(): AsyncGenerator<Uint8Array> {
    for await (const chunk of response.body ?? []) {
      hash.update(chunk);
      doneBytes += chunk.length;
      onBytes?.(doneBytes);
      yield chunk;
    }
  }
  await pipeline(hashedChunks, createWriteStream(path)).catch((error: Error) => {
    signal?.throwIfAborted();
    throw new Error(`The download of ${filename} stopped after ${doneBytes} bytes (${error.message}).`);
  });
  if (hash.digest("hex") !== sha256)
    throw new Error(`${filename} from ${index.url} does not have the expected SHA-256, and was discarded.`);
}

async function removeAbandoned(stagingPrefix: string): Promise<void> {
  const parent = dirname(stagingPrefix);
  for (const name of await readdir(parent)) {
    if (!name.startsWith(basename(stagingPrefix))) continue;
    const stats = await stat(join(parent, name)).catch(() => undefined);
    if (stats !== undefined && Date.now() - stats.mtimeMs > ABANDONED_AFTER_MS)
      await rm(join(parent, name), { recursive: true, force: true });
  }
}

/**
 * Makes `folder` hold the wheel's files, unless it exists. It appears whole or not at all, so its existence says that
 * the wheel is installed, and several processes may do this at once. Rejects with a sentence that names the cause.
 */
export async function installWheel(wheel: PinnedWheel, folder: string, options: InstallOptions = {}): Promise<void> {
  if (existsSync(folder)) return;
  const stagingPrefix = `${folder}.part-`;
  await mkdir(dirname(folder), { recursive: true });
  await removeAbandoned(stagingPrefix);
  const staging = await mkdtemp(stagingPrefix);
  const archive = options.archive ?? join(staging, "wheel.zip");
  const unpacked = join(staging, "files");
  try {
    if (options.archive === undefined) await download(wheel, archive, options);
    await unpack(archive, unpacked, options);
    await rename(unpacked, folder).catch((error: unknown) => {
      // Another process may have finished first.
      if (!existsSync(folder)) throw error;
    });
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}
