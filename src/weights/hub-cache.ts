/**
 * Reads the cache of Hugging Face's own tools, and never writes to it. A repository's folder holds `blobs/HASH`, links
 * to those in `snapshots/COMMIT/PATH`, and the newest commit in `refs/main`. Without symbolic links, as on most Windows
 * machines, the files are in the snapshot itself.
 */
import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { readdir, readFile, readlink, realpath } from "node:fs/promises";
import { basename, join } from "node:path";
import { glob } from "tinyglobby";
import { sizeOnDisk } from "./download.ts";
import { FILE_HASH, type HubFile, listRepository } from "./hub.ts";
import type { Hub } from "./hub-settings.ts";

const cacheFolder = ({ cacheDir }: Hub, repository: string): string | undefined =>
  cacheDir && join(cacheDir, `models--${repository.replace("/", "--")}`);

/** The real path of a file that has the right name and size. Its content is still to be checked. */
export async function findCached(hub: Hub, repository: string, file: HubFile): Promise<string | undefined> {
  const folder = cacheFolder(hub, repository);
  if (folder === undefined) return undefined;
  const commits = await readdir(join(folder, "snapshots")).catch(() => []);
  const inSnapshots = commits.map((commit) => join(folder, "snapshots", commit, file.path));
  for (const path of [join(folder, "blobs", file.hash), ...inSnapshots])
    if ((await sizeOnDisk(path)) === file.size) return realpath(path);
  return undefined;
}

/** Lists a repository's files. If the hub is unreachable or refuses, lists the cached ones, if `areEnough` agrees. */
export async function listHubOrCache(
  hub: Hub,
  repository: string,
  areEnough: (paths: readonly string[]) => boolean,
): Promise<HubFile[]> {
  try {
    return await listRepository(hub, repository);
  } catch (error) {
    const snapshot = await findSnapshot(hub, repository);
    const paths = snapshot === undefined ? [] : await glob("**", { cwd: snapshot });
    if (snapshot === undefined || !areEnough(paths)) throw error;
    return Promise.all(paths.map((path) => describeCached(snapshot, path)));
  }
}

async function findSnapshot(hub: Hub, repository: string): Promise<string | undefined> {
  const folder = cacheFolder(hub, repository);
  const commit = folder && (await readFile(join(folder, "refs", "main"), "utf8").catch(() => undefined));
  return folder && commit ? join(folder, "snapshots", commit.trim()) : undefined;
}

async function describeCached(snapshot: string, path: string): Promise<HubFile> {
  const place = join(snapshot, path);
  const blobName = basename(await readlink(place).catch(() => ""));
  const hash = FILE_HASH.test(blobName) ? blobName : await computeSha256(place);
  return { path, size: (await sizeOnDisk(place)) ?? 0, hash };
}

async function computeSha256(path: string): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(path)) hash.update(chunk);
  return hash.digest("hex");
}
