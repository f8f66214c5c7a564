/** SQLite blocks while it waits for the disk or for another process, so it has a thread of its own. */
import { closeSync, mkdirSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout } from "node:timers/promises";
import { type MessagePort, parentPort, receiveMessageOnPort, workerData } from "node:worker_threads";
import { DatabaseSync, type DatabaseSyncInstance, type StatementSyncInstance } from "@photostructure/sqlite";
import { LRUCache } from "lru-cache";
import { messageOf } from "../errors.ts";
import type { Reply } from "../thread.ts";

export interface Batch {
  readonly kind: "read" | "write" | "close";
  readonly statements: readonly { readonly sql: string; readonly parameters: readonly unknown[] }[];
}

const LOCK_WAIT_MS: number = 10_000;
const MAX_GROUP: number = 1024;

async function open(path: string): Promise<DatabaseSyncInstance> {
  // It holds conversations and a key, so it is for its owner alone.
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  try {
    closeSync(openSync(path, "wx", 0o600));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
  const opened = new DatabaseSync(path, { timeout: LOCK_WAIT_MS });
  // SQLite does not wait for the lock that a change of journal needs, as when two processes create the file at once.
  for (let waitedMs = 0; ; waitedMs += 20) {
    try {
      opened.exec("PRAGMA journal_mode = WAL");
      break;
    } catch (error) {
      if (!/locked/.test(messageOf(error)) || waitedMs >= LOCK_WAIT_MS) throw error;
      await setTimeout(20);
    }
  }
  opened.exec("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON");
  return opened;
}

const port: MessagePort = parentPort as MessagePort;
const database: DatabaseSyncInstance = await open(workerData);
const prepared: LRUCache<string, StatementSyncInstance> = new LRUCache({
  max: 200,
  memoMethod: (sql: string) => database.prepare(sql),
});

const failure = (error: unknown): Reply<never> => ({
  failure: { code: "storage_failed", problem: `The database failed: ${messageOf(error)}.` },
});

const rowsOf = ({ statements }: Batch): unknown[][] =>
  statements.map(({ sql, parameters }) => prepared.memo(sql).all(...parameters));

function alone(batch: Batch): Reply<unknown> {
  try {
    if (batch.kind !== "close") return { value: rowsOf(batch) };
    // The file then holds everything by itself. It is not worth a wait for another process.
    database.exec("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)");
    database.close();
    return { value: [] };
  } catch (error) {
    return failure(error);
  }
}

/** One commit for all. A batch that fails is undone alone, unless its failure has ended the whole transaction. */
function together(batches: readonly Batch[]): Reply<unknown>[] {
  try {
    database.exec("BEGIN IMMEDIATE");
    const replies = batches.map((batch) => {
      database.exec("SAVEPOINT batch");
      try {
        return { value: rowsOf(batch) };
      } catch (error) {
        if (!database.isTransaction) throw error;
        database.exec("ROLLBACK TO batch");
        return failure(error);
      } finally {
        if (database.isTransaction) database.exec("RELEASE batch");
      }
    });
    database.exec("COMMIT");
    return replies;
  } catch (error) {
    if (database.isOpen && database.isTransaction) database.exec("ROLLBACK");
    return batches.map(() => failure(error));
  }
}

port.on("message", (first: Batch) => {
  const group: Batch[] = [];
  let batch: Batch | undefined = first;
  while (batch !== undefined && batch.kind !== "close" && group.length < MAX_GROUP) {
    group.push(batch);
    batch = receiveMessageOnPort(port)?.message;
  }
  const replies = group.some(({ kind }) => kind === "write") ? together(group) : group.map(alone);
  for (const reply of replies) port.postMessage(reply);
  if (batch !== undefined) port.postMessage(batch.kind === "write" ? together([batch])[0] : alone(batch));
});
port.postMessage({ value: undefined } satisfies Reply<undefined>);
