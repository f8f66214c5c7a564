import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";

/** Money is text in JSON, since a number there would lose digits. */
export function printJson(value: unknown): void {
  console.log(JSON.stringify(value, (_, each) => (typeof each === "bigint" ? String(each) : each)));
}

/** To a file, or else to standard output, whose reader may leave early, as `head` does. */
export async function writeOut(chunks: AsyncIterable<string> | Iterable<string>, path?: string): Promise<void> {
  if (path !== undefined) return pipeline(chunks, createWriteStream(path));
  await pipeline(chunks, process.stdout, { end: false }).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
  });
}
