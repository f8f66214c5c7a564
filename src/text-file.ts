import { readFile } from "node:fs/promises";

/** Drops a byte order mark, and fails on anything that is not UTF-8. */
export const readText = async (path: string): Promise<string> =>
  new TextDecoder("utf-8", { fatal: true }).decode(await readFile(path));
