import { createWriteStream } from "node:fs";
import { chmod, mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { openPromise } from "yauzl";

export interface UnpackOptions {
  readonly signal?: AbortSignal;
  /** Where a file of the archive goes, below the folder, or undefined to leave it out. By default, to its own path. */
  place?(path: string): string | undefined;
  onFile?(): void;
}

const OWNER_MAY_EXECUTE: number = 0o100;

/** Whatever the umask is, every user may read the result: a sandbox may run as `nobody`. */
async function makeReadableFolder(path: string, made: Set<string>): Promise<void> {
  if (made.has(path)) return;
  await makeReadableFolder(dirname(path), made);
  await mkdir(path);
  await chmod(path, 0o755);
  made.add(path);
}

/** Streams a zip archive's files into a new folder. yauzl refuses paths that lead out of it, and no link is made. */
export async function unpack(archive: string, folder: string, { signal, place, onFile }: UnpackOptions): Promise<void> {
  const made = new Set([dirname(folder)]);
  await makeReadableFolder(folder, made);
  const zip = await openPromise(archive);
  for await (const entry of zip.eachEntry()) {
    if (entry.fileName.endsWith("/")) continue;
    const relativePath = place === undefined ? entry.fileName : place(entry.fileName);
    if (relativePath === undefined) continue;
    const path = join(folder, relativePath);
    await makeReadableFolder(dirname(path), made);
    await pipeline(await zip.openReadStreamPromise(entry), createWriteStream(path), { signal });
    const unixMode = entry.externalFileAttributes >>> 16;
    await chmod(path, unixMode & OWNER_MAY_EXECUTE ? 0o755 : 0o644);
    onFile?.();
  }
}
