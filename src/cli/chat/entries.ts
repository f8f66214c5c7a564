import { appendFile, mkdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { errorMessage } from "../../errors.ts";

const FENCE: string = '"""';

/** Joins typed lines into entries. An entry goes on after a backslash, between two `"""`, and through a paste. */
export class Entries {
  isPasting: boolean = false;
  #lines: string[] = [];
  #isFenced: boolean = false;

  get isOpen(): boolean {
    return this.#isFenced || this.#lines.length > 0;
  }

  /** Returns the entry that this line completes, if it does. */
  add(line: string): string | undefined {
    let text = line;
    if (!this.isPasting && !this.isOpen && text.startsWith(FENCE)) {
      this.#isFenced = true;
      text = text.slice(FENCE.length);
    }
    const closes = this.#isFenced && !this.isPasting && text.trimEnd().endsWith(FENCE);
    const continues = !this.#isFenced && !this.isPasting && text.endsWith("\\");
    this.#lines.push(closes ? text.trimEnd().slice(0, -FENCE.length) : continues ? text.slice(0, -1) : text);
    if (continues || this.isPasting || (this.#isFenced && !closes)) return undefined;
    const entry = this.#lines.join("\n").trim();
    this.discard();
    return entry;
  }

  discard(): void {
    this.#lines = [];
    this.#isFenced = false;
  }
}

// The input history for the up arrow: one entry per line, oldest first.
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
