import { mkdirSync, readdirSync, renameSync, rmdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { onExit } from "signal-exit";
import { RuntimeError } from "../../errors.ts";
import { GRAPH_FILE } from "./graph-writer.ts";

/** Always the same, so that the next conversion clears what a killed one has left. */
const STAGING: string = ".converting";

/**
 * Has `make` fill a hidden folder, and then moves its files into `folder`, the graph last. After an error or a signal,
 * `folder` is as it was.
 */
export async function staged(folder: string, make: (staging: string) => Promise<void>): Promise<void> {
  const staging = join(folder, STAGING);
  const clear = (): void => rmSync(staging, { recursive: true, force: true });
  const isNew = mkdirSync(folder, { recursive: true }) !== undefined;
  const tidy = (): void => {
    clear();
    if (isNew && readdirSync(folder).length === 0) rmdirSync(folder);
  };
  const forget = onExit(tidy);
  try {
    clear();
    mkdirSync(staging);
    await make(staging);
    // Synchronous, so that no signal is handled between an old graph and new weights.
    rmSync(join(folder, GRAPH_FILE), { force: true });
    const others = readdirSync(staging).filter((name) => name !== GRAPH_FILE);
    for (const name of [...others, GRAPH_FILE]) renameSync(join(staging, name), join(folder, name));
  } catch (error) {
    if (!["ENOSPC", "EDQUOT"].includes((error as NodeJS.ErrnoException).code ?? "")) throw error;
    throw new RuntimeError({
      code: "disk_full",
      problem: `The disk filled up while ${folder} was written.`,
      remedy: "Free some space, or set RUNTIME_MODELS_DIR to a folder on another disk.",
    });
  } finally {
    forget();
    tidy();
  }
}
