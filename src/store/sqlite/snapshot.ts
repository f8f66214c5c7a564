/** Copies a database as it is at one moment, without stopping its writers or changing its format. */
import { closeSync, fsyncSync, openSync, renameSync } from "node:fs";
import { dirname } from "node:path";
import { DatabaseSync, type DatabaseSyncInstance } from "@photostructure/sqlite";
import { errorMessage, RuntimeError } from "../../errors.ts";
import type { Head } from "../entry.ts";
import { writeStamp } from "./file-watch.ts";

const LOCK_WAIT_MS: number = 10_000;

/** Every format has these tables. */
const COUNTS: string = `select
  (select count(*) from ledger) as entries, (select count(*) from open_rounds) as open_rounds,
  (select count(*) from keys) as keys, (select count(*) from responses) as responses,
  (select count(*) from conversations) as conversations, (select count(*) from files) as files`;

export interface SnapshotContents {
  readonly counts: Readonly<Record<string, number>>;
  readonly head: Head | null;
}

function withReadOnly<T>(path: string, use: (database: DatabaseSyncInstance) => T): T {
  const database = new DatabaseSync(path, { readOnly: true, timeout: LOCK_WAIT_MS });
  try {
    return use(database);
  } finally {
    database.close();
  }
}

function inspect(database: DatabaseSyncInstance): SnapshotContents {
  const { quick_check: fault } = database.prepare("PRAGMA quick_check(1)").get();
  if (fault !== "ok") throw new Error(fault);
  if (database.prepare("select 1 from sqlite_schema where name = 'ledger'").get() === undefined)
    throw new Error("it has no ledger");
  const head = database.prepare("select sequence, hash from ledger order by sequence desc limit 1").get();
  return { counts: database.prepare(COUNTS).get(), head: head ?? null };
}

/** `target` must not exist. It needs no file beside it, and only its owner may read it. This blocks the thread. */
export function writeSnapshot(source: string, target: string): SnapshotContents {
  closeSync(openSync(target, "wx", 0o600));
  try {
    withReadOnly(source, (database) => database.prepare("VACUUM INTO ?").run(target));
    // A server then notices if the copy is written over its own file.
    const copy = new DatabaseSync(target);
    writeStamp(copy);
    copy.close();
    return withReadOnly(target, inspect);
  } catch (error) {
    throw new RuntimeError({ code: "storage_failed", problem: `Cannot copy ${source}: ${errorMessage(error)}.` });
  }
}

function flush(path: string, mode: "r" | "r+"): void {
  const file = openSync(path, mode);
  try {
    fsyncSync(file);
  } finally {
    closeSync(file);
  }
}

/** After a power cut, `target` is either whole or not there. */
export function renameDurably(source: string, target: string): void {
  flush(source, "r+");
  renameSync(source, target);
  // Windows cannot flush a folder.
  if (process.platform !== "win32") flush(dirname(target), "r");
}
