/** The input history for the up arrow: one entry per line, oldest first. */
import { appendFile, mkdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { errorMessage } from "../../errors.ts";

export const HISTORY_LINES: number = 1000;

const historyPath = (dataDir: string): string => join(dataDir, "chat-history.txt");

/** Newest first, as readline wants it. */
export async function readHistory(dataDir: string): Promise<string[]> {
  const text = await readFile(historyPath(dataDir), "utf8").catch(() => "");
  return text.split(/\r?\n/).filter(Boolean).slice(-HISTORY_LINES).reverse();
}

export async function appendHistory(dataDir: string, entry: string): Promise<void> {
  try {
    await mkdir(dataDir, { recursive: true });
    await appendFile(historyPath(dataDir), `${entry}\n`, { mode: 0o600 });
  } catch (error) {
    console.error(`The history was not saved: ${errorMessage(error)}`);
  }
}
