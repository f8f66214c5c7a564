import { closeSync, mkdirSync, openSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout } from "node:timers/promises";
import { DatabaseSync, type DatabaseSyncInstance } from "@photostructure/sqlite";
import { describeError } from "../failures.ts";

const LOCK_WAIT_MS: number = 10_000;

async function connect(path: string): Promise<DatabaseSyncInstance> {
  // It holds the documents' text, so it is for its owner alone.
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  closeSync(openSync(path, "a", 0o600));
  const database = new DatabaseSync(path, { timeout: LOCK_WAIT_MS });
  const deadlineMs = Date.now() + LOCK_WAIT_MS;
  for (;;) {
    try {
      database.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
      return database;
    } catch (error) {
      // This is the one lock that SQLite does not wait for.
      if (describeError(error).includes("locked") && Date.now() < deadlineMs) await setTimeout(10);
      else {
        database.close();
        throw error;
      }
    }
  }
}

/** The SQLite file. Other processes write to it too, and its owner may delete it at any time. */
export class IndexFile {
  readonly database: DatabaseSyncInstance;
  readonly #path: string;
  readonly #inode: number;

  static async open(path: string): Promise<IndexFile> {
    return new IndexFile(await connect(path), path);
  }

  private constructor(database: DatabaseSyncInstance, path: string) {
    this.database = database;
    this.#path = path;
    this.#inode = statSync(path).ino;
  }

  /** A reader that kept a deleted file open would disagree with those that have made a new one. */
  closeIfDeleted(): boolean {
    if (statSync(this.#path, { throwIfNoEntry: false })?.ino === this.#inode) return false;
    this.database.close();
    return true;
  }

  all<Row>(sql: string, parameters: Readonly<Record<string, string | number>> = {}): Row[] {
    return this.database.prepare(sql).all(parameters) as Row[];
  }

  write(work: () => unknown): void {
    this.database.exec("BEGIN IMMEDIATE");
    try {
      work();
      this.database.exec("COMMIT");
    } finally {
      if (this.database.isTransaction) this.database.exec("ROLLBACK");
    }
  }
}
