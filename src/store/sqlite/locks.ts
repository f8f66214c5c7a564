/** Locks that last as long as their process. Each is an empty file beside the database, locked by SQLite itself. */
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync, type DatabaseSyncInstance } from "@photostructure/sqlite";
import { errorMessage } from "../../errors.ts";

export class Locks {
  readonly #folder: string;
  readonly #held: Map<string, DatabaseSyncInstance> = new Map();

  constructor(folder: string) {
    this.#folder = folder;
  }

  take(name: string): void {
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    const file = new DatabaseSync(this.#lockPath(name));
    this.#held.set(name, file);
    file.exec("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE");
  }

  /** A released lock is never taken again, so this also removes its file. */
  isHeld(name: string): boolean {
    const path = this.#lockPath(name);
    if (!existsSync(path)) return false;
    let file: DatabaseSyncInstance | undefined;
    try {
      file = new DatabaseSync(path, { readOnly: true, timeout: 0 });
      file.exec("PRAGMA schema_version");
    } catch (error) {
      if (/locked/.test(errorMessage(error))) return true;
      if (existsSync(path)) throw error;
    } finally {
      file?.close();
    }
    rmSync(path, { force: true });
    return false;
  }

  releaseAll(): void {
    for (const [name, file] of this.#held) {
      file.close();
      rmSync(this.#lockPath(name), { force: true });
    }
    this.#held.clear();
  }

  /** Names are read from the database, and must not lead out of the folder. */
  #lockPath(name: string): string {
    return join(this.#folder, `${encodeURIComponent(name)}.lock`);
  }
}
