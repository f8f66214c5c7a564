import { mkdir, readFile, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { errorMessage, RuntimeError } from "../../errors.ts";
import type { ModelResponse, Runtime } from "../../index.ts";

export interface FilePart {
  readonly type: "input_file";
  readonly filename: string;
  readonly file_data: string;
}

export async function fileParts(paths: readonly string[]): Promise<FilePart[]> {
  const names = paths.map((path) => basename(path));
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated === undefined) return Promise.all(paths.map(filePart));
  const problem = `Two files would both be /mnt/data/${repeated}.`;
  throw new RuntimeError({ code: "invalid_value", problem, remedy: "Rename one, or leave it out." });
}

async function filePart(path: string): Promise<FilePart> {
  const file_data = await readFile(path, "base64").catch((error: unknown) => {
    throw new RuntimeError({ code: "invalid_value", problem: `Cannot read --file ${path}: ${errorMessage(error)}.` });
  });
  return { type: "input_file", filename: basename(path), file_data };
}

/** The model chose the file names, so each file goes in a new folder under `dataDir`, and overwrites nothing. */
export async function saveFiles(
  runtime: Pick<Runtime, "readFile">,
  { output }: ModelResponse,
  dataDir: string,
): Promise<string[]> {
  const made = output.flatMap((item) => ("files" in item && item.files) || []);
  const latest = new Map(made.map((file) => [file.filename, file]));
  return Promise.all(
    [...latest.values()].map(async ({ file_id, filename }) => {
      const folder = join(dataDir, "chat-files", file_id.replace(/\W/g, "_"));
      const path = join(folder, basename(filename));
      await mkdir(folder, { recursive: true, mode: 0o700 });
      await writeFile(path, await runtime.readFile(file_id), { flag: "wx" });
      return path;
    }),
  );
}
