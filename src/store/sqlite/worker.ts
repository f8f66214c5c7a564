/** SQLite blocks while it waits for the disk or for another process, so it has a thread of its own. */
import { hash } from "node:crypto";
import { closeSync, mkdirSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout } from "node:timers/promises";
import { type MessagePort, parentPort, receiveMessageOnPort } from "node:worker_threads";
import { DatabaseSync, type DatabaseSyncInstance, type StatementSyncInstance } from "@photostructure/sqlite";
import { LRUCache } from "lru-cache";
import { errorMessage } from "../../errors.ts";
import type { ThreadReply } from "../../thread.ts";
import { FileWatch } from "./file-watch.ts";
import { Locks } from "./locks.ts";

export interface Batch {
  readonly kind: "read" | "write";
  readonly statements: readonly { readonly sql: string; readonly parameters: readonly unknown[] }[];
}

export type SqliteJob =
  | Batch
  | { readonly kind: "open"; readonly path: string }
  | { readonly kind: "lock" | "isLocked"; readonly name: string }
  | { readonly kind: "close" | "findChange" };

const LOCK_WAIT_MS: number = 10_000;
const MAX_GROUP: number = 1024;

async function connect(path: string): Promise<DatabaseSyncInstance> {
  // The database holds conversations and an encryption key, so only its owner may read it.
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
      if (!/locked/.test(errorMessage(error)) || waitedMs >= LOCK_WAIT_MS) throw error;
      await setTimeout(20);
    }
  }
  opened.exec("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON");
  opened.function("sha256", { deterministic: true }, (text: unknown) => hash("sha256", String(text)));
  return opened;
}

const port: MessagePort = parentPort as MessagePort;
/** The file that this thread has open. Nothing else is asked of it until `open` has been answered. */
let path: string;
let database: DatabaseSyncInstance;
let locks: Locks;
const prepared: LRUCache<string, StatementSyncInstance> = new LRUCache({
  max: 200,
  memoMethod: (sql: string) => database.prepare(sql),
});

/** Only a process that has taken a lock serves for long enough to need it. */
let watch: FileWatch | undefined;

const failure = (error: unknown): ThreadReply<never> => ({
  failure: { code: "storage_failed", problem: `The database failed: ${errorMessage(error)}.` },
});

const runBatch = ({ statements }: Batch): unknown[][] =>
  statements.map(({ sql, parameters }) => prepared.memo(sql).all(...parameters));

const isBatch = (job: SqliteJob | undefined): job is Batch => job !== undefined && "statements" in job;

async function open(given: string): Promise<ThreadReply<undefined>> {
  try {
    database = await connect(given);
  } catch (error) {
    return { failure: { code: "storage_failed", problem: errorMessage(error) } };
  }
  path = given;
  locks = new Locks(`${path}-leases`);
  watch = undefined;
  prepared.clear();
  return { value: undefined };
}

function close(): void {
  locks.releaseAll();
  // A checkpoint makes the main file self-contained, but is not worth waiting for another process.
  database.exec("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)");
  database.close();
}

function runAlone(job: SqliteJob): ThreadReply<unknown> {
  try {
    if (isBatch(job)) return { value: runBatch(job) };
    if (job.kind === "close") return { value: close() };
    if (!("name" in job)) return { value: watch?.findChange() };
    if (job.kind === "isLocked") return { value: locks.isHeld(job.name) };
    watch ??= new FileWatch(path, database);
    return { value: locks.take(job.name) };
  } catch (error) {
    return failure(error);
  }
}

/** Commits the batches together. One that fails is rolled back alone, unless its failure aborted the transaction. */
function commitGroup(batches: readonly Batch[]): ThreadReply<unknown>[] {
  try {
    database.exec("BEGIN IMMEDIATE");
    const replies = batches.map((batch) => {
      prepared.memo("SAVEPOINT batch").run();
      try {
        return { value: runBatch(batch) };
      } catch (error) {
        if (!database.isTransaction) throw error;
        database.exec("ROLLBACK TO batch");
        return failure(error);
      } finally {
        if (database.isTransaction) prepared.memo("RELEASE batch").run();
      }
    });
    database.exec("COMMIT");
    return replies;
  } catch (error) {
    if (database.isOpen && database.isTransaction) database.exec("ROLLBACK");
    return batches.map(() => failure(error));
  }
}

port.on("message", async (first: SqliteJob) => {
  if (first.kind === "open") return port.postMessage(await open(first.path));
  const group: Batch[] = [];
  let job: SqliteJob | undefined = first;
  while (isBatch(job)) {
    group.push(job);
    job = group.length < MAX_GROUP ? receiveMessageOnPort(port)?.message : undefined;
  }
  const written = group.some(({ kind }) => kind === "write") ? commitGroup(group) : [];
  const replies = group.map((batch, index) => {
    const reply = written[index];
    // A read can still be answered when the commit that it shared has failed, as on a full disk.
    return reply === undefined || (batch.kind === "read" && "failure" in reply) ? runAlone(batch) : reply;
  });
  // Posting each reply separately would take a tenth of this thread's time.
  port.postMessage(replies);
  if (job !== undefined) port.postMessage(runAlone(job));
});
port.postMessage({ value: undefined } satisfies ThreadReply<undefined>);
