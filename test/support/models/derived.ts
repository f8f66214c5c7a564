import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readFile, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import envPaths from "env-paths";
import { glob } from "tinyglobby";
import { packagePath } from "../../../src/package-path.ts";

/**
 * A folder in the user's cache, which `make` fills the first time. Its name holds a hash of `inputs` and of the
 * package's files that match `sources`, so that what older code made is never taken for current.
 */
export async function derivedFolder({ name, sources, inputs = [] }, make) {
  const hash = createHash("sha256").update(JSON.stringify(inputs));
  for (const path of (await glob(sources, { cwd: packagePath(".") })).sort())
    hash.update(await readFile(packagePath(path)));
  const parent = join(envPaths("harmony-runtime", { suffix: "" }).cache, "derived");
  const folder = join(parent, `${name}-${hash.digest("hex").slice(0, 12)}`);
  if (existsSync(folder)) return folder;
  await mkdir(parent, { recursive: true });
  const draft = await mkdtemp(`${folder}.part-`);
  try {
    await make(draft);
    await rename(draft, folder);
  } catch (error) {
    // Another process may have been quicker.
    if (!existsSync(folder)) throw error;
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
  return folder;
}
