/** A model in a folder of the user's, which is only ever read. */
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { readFile, stat, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { glob } from "tinyglobby";
import { findMetadataFiles } from "./choose-export.ts";
import { checkConvertible, chooseVariant, conversionName, readConversion } from "./conversions.ts";
import { checkpointFiles } from "./convert/checkpoint.ts";
import { GRAPH_FILE } from "./convert/graph-writer.ts";
import { whileLocked } from "./lock.ts";
import { type ModelFiles, readModelFiles } from "./model-files.ts";
import { convertWithProgress, type Pullable, type PullContext } from "./pull.ts";

/** The sizes and times of the files that a conversion was made from. */
const STAMP: string = ".source.json";

export function conversionHome(folder: string, modelsDir: string): string {
  const hash = createHash("sha256").update(folder).digest("hex").slice(0, 8);
  return join(modelsDir, "local", `${basename(folder)}-${hash}`);
}

/** A checkpoint is converted into the models folder, and again whenever it has changed. */
export async function openFolder(folder: string, context: PullContext): Promise<Pullable> {
  const paths = await glob("**", { cwd: folder, deep: 3, ignore: ["**/node_modules"] });
  const home = conversionHome(folder, context.modelsDir);
  const { graph, precision } = await chooseVariant(
    { what: `the folder ${folder}`, paths, source: folder, home },
    context,
  );
  if (precision === undefined) {
    const read = (): Promise<ModelFiles> => readModelFiles(folder, graph, paths);
    return { find: read, pull: read };
  }

  const stampPath = join(home, conversionName(precision), STAMP);
  const stamp = await computeStamp(folder, [...findMetadataFiles(GRAPH_FILE, paths), ...checkpointFiles(paths)].sort());
  const isCurrent = async (): Promise<boolean> =>
    existsSync(join(home, graph)) && (await readFile(stampPath, "utf8").catch(() => "")) === stamp;
  return {
    find: async () => ((await isCurrent()) ? readConversion(home, precision) : undefined),
    async pull() {
      const size = await checkConvertible(folder, precision);
      context.checkSize?.(size);
      await whileLocked(home, folder, context, async (locked) => {
        // The process that this one waited for may have done the work.
        if (!context.verify && (await isCurrent())) return;
        await convertWithProgress(folder, home, precision, locked);
        await writeFile(stampPath, stamp);
      });
      return readConversion(home, precision);
    },
  };
}

async function computeStamp(folder: string, paths: readonly string[]): Promise<string> {
  const entries = paths.map(async (path) => {
    const { size, mtimeMs } = await stat(join(folder, path));
    return { path, size, mtimeMs };
  });
  return JSON.stringify({ folder, files: await Promise.all(entries) });
}
