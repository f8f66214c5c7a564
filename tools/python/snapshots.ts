/** The memory of a Python that has started and imported sympy. Making it takes seconds, so it is kept on disk. */
import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { GUEST, PYODIDE, spawnGuest } from "./deno.ts";
import type { SnapshotOptions } from "./guest/options.ts";
import { nameFolder, type Packages } from "./packages/packages.ts";
import { listNames } from "./packages/site-folders.ts";
import { KERNEL_FOLDER } from "./settings.ts";

/** It takes about 10 seconds of CPU, often while a model loads. */
const TIMEOUT_MS: number = 180_000;
const HEAP_MB: number = 512;
const DIGEST_BYTES: number = 32;

export async function makeSnapshot(packages: Packages, closing: AbortSignal): Promise<Uint8Array> {
  closing.throwIfAborted();
  const options: SnapshotOptions = {
    pyodideFolder: PYODIDE,
    wheelsFolder: packages.prepareMount(),
    kernelFolder: KERNEL_FOLDER,
    importPath: packages.importPath,
  };
  const child = spawnGuest("snapshot.js", options, HEAP_MB);
  const kill = (): boolean => child.kill("SIGKILL");
  closing.addEventListener("abort", kill);
  // The server's start and every call wait for this.
  const timer = setTimeout(kill, TIMEOUT_MS);
  const [snapshot, stderr, [exitCode]] = await Promise.all([
    buffer(child.stdout),
    text(child.stderr),
    once(child, "close"),
  ]).finally(() => clearTimeout(timer));
  closing.throwIfAborted();
  if (exitCode === 0) return snapshot;
  if (child.killed)
    throw new Error(`The Python sandbox did not start within ${TIMEOUT_MS / 1000} seconds. Try under less load.`);
  throw new Error(`The Python sandbox did not start (${stderr.trim().slice(-500)}). Reinstall the package.`);
}

/** Changes with anything that goes into a snapshot. */
function describeInputs(packages: Packages): string {
  const sources = [KERNEL_FOLDER, GUEST].flatMap((folder) =>
    listNames(folder)
      .filter((name) => /\.(?:py|js)$/.test(name))
      .map((name) => join(folder, name)),
  );
  const texts = [join(PYODIDE, "package.json"), ...sources].map((path) => readFileSync(path, "utf8"));
  return JSON.stringify([texts, packages.importPath, packages.installed.map(nameFolder)]);
}

async function save(path: string, parts: readonly Uint8Array[]): Promise<void> {
  const draft = `${path}.${randomUUID()}`;
  try {
    await writeFile(draft, parts);
    await rename(draft, path);
  } catch {
    // With a folder that is read-only or full, each start makes its own.
    await rm(draft, { force: true }).catch(() => undefined);
  }
}

/** The file begins with a digest of the inputs and the snapshot, so one that is stale or damaged is made again. */
export async function loadSnapshot(packages: Packages, closing: AbortSignal): Promise<Uint8Array> {
  const path = join(packages.packagesDir, "snapshot.bin");
  const inputs = describeInputs(packages);
  const digest = (snapshot: Uint8Array): Buffer => createHash("sha256").update(inputs).update(snapshot).digest();
  const file = await readFile(path).catch(() => Buffer.alloc(0));
  const saved = file.subarray(DIGEST_BYTES);
  if (digest(saved).equals(file.subarray(0, DIGEST_BYTES))) return saved;
  const snapshot = await makeSnapshot(packages, closing);
  await save(path, [digest(snapshot), snapshot]);
  return snapshot;
}
