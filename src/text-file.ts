import { readFile } from "node:fs/promises";

/** Drops a byte order mark, and fails on anything that is not UTF-8. Every kind of line end becomes a line feed. */
export const readText = async (path: string): Promise<string> =>
  new TextDecoder("utf-8", { fatal: true }).decode(await readFile(path)).replace(/\r\n?/g, "\n");
