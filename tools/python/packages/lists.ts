/** What the user has added, in a file for each Python, since a wheel that fits one may not fit another. */
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { parseWheelName } from "../../wheels/compatibility.ts";
import { listNames } from "./site-folders.ts";

const WHEEL = z.object({
  filename: z.string().refine((filename) => parseWheelName(filename) !== undefined),
  sha256: z.string().regex(/^[0-9a-f]{64}$/),
});
const ADDED = z.object({
  /** As the user gave them, by normalized name. */
  requirements: z.record(z.string(), z.string()),
  /** The wheels for those requirements and their dependencies. */
  wheels: z.array(WHEEL),
});

export type Added = z.infer<typeof ADDED>;

const locateList = (packagesDir: string, pythonId: string): string => join(packagesDir, `added-${pythonId}.json`);

export function readAdded(packagesDir: string, pythonId: string): Added {
  const path = locateList(packagesDir, pythonId);
  if (!existsSync(path)) return { requirements: {}, wheels: [] };
  try {
    return ADDED.parse(JSON.parse(readFileSync(path, "utf8")));
  } catch {
    throw new Error(`${path} cannot be read as a list of packages. Delete it, and add them again.`);
  }
}

export async function writeAdded(packagesDir: string, pythonId: string, added: Added): Promise<void> {
  const path = locateList(packagesDir, pythonId);
  const draft = `${path}.${randomUUID()}`;
  await writeFile(draft, `${JSON.stringify(added, null, 2)}\n`);
  await rename(draft, path);
}

/** The ids of every Python that something was added for. */
export const listPythonIds = (packagesDir: string): string[] =>
  listNames(packagesDir).flatMap((name) => name.match(/^added-(.+)\.json$/)?.[1] ?? []);
