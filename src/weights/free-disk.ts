import { statfs } from "node:fs/promises";
import prettyBytes from "pretty-bytes";
import { RuntimeError } from "../errors.ts";

export async function checkFreeDisk(what: string, neededBytes: number, folder: string): Promise<void> {
  const { bavail, bsize } = await statfs(folder);
  if (neededBytes <= bavail * bsize) return;
  throw new RuntimeError({
    code: "disk_full",
    problem: `${what} needs ${prettyBytes(neededBytes)}, and ${folder} has ${prettyBytes(bavail * bsize)} free.`,
    remedy: "Free some space, or set RUNTIME_MODELS_DIR to a folder on another disk.",
  });
}
