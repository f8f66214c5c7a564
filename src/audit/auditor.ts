/** Does the long reads of the ledger that a server's clients ask for, away from the work of its runs. */
import { setTimeout } from "node:timers/promises";
import PQueue from "p-queue";
import { RuntimeError } from "../errors.ts";
import type { Database } from "../store/database.ts";
import { LedgerReader } from "../store/ledger-reader.ts";
import { openStore, type StoreSettings } from "../store/open.ts";
import type { LedgerAccess } from "../usage/inexact.ts";
import { updateDailyUsage } from "./daily/update.ts";
import type { AuditJob, AuditResults } from "./jobs/child.ts";
import { poolReaders } from "./reader-pool.ts";

const UPDATE_EVERY_MS: number = 60_000;
const UPDATE_WAIT_MS: number = 500;
/** A key runs one query at a time, so it always leaves a connection to the others. */
const READER_CONNECTIONS: number = 2;

type KeyName = string | null;

export class Auditor {
  readonly #books: LedgerAccess;
  readonly #settings: StoreSettings;
  readonly #onError: (error: unknown) => void;
  readonly #closing: AbortController = new AbortController();
  readonly #timer: NodeJS.Timeout;
  readonly #jobs: PQueue = new PQueue({ concurrency: 1 });
  readonly #keysWithJobs: Set<KeyName> = new Set();
  readonly #latestReads: Map<KeyName, Promise<unknown>> = new Map();
  #reader: Promise<Database> | undefined;
  #update: Promise<boolean> = Promise.resolve(true);
  #isUpdateQueued: boolean = false;

  /** `settings` name the same database. `onError` hears why the daily sums were not updated. */
  constructor(database: Database, settings: StoreSettings, onError: (error: unknown) => void) {
    this.#books = { database, ledger: new LedgerReader(database) };
    this.#settings = { ...settings, postgres: { ...settings.postgres, connections: READER_CONNECTIONS } };
    this.#onError = onError;
    this.#timer = setInterval(() => this.#queueUpdate(), UPDATE_EVERY_MS).unref();
  }

  /** Connections of its own, opened at first use, so that no round waits to be written behind a long query. */
  async books(): Promise<LedgerAccess> {
    if (this.#closing.signal.aborted)
      throw new RuntimeError({ code: "unavailable", problem: "The server is closing." });
    this.#reader ??= this.#openReader().catch((error: unknown) => {
      this.#reader = undefined;
      this.#onError(error);
      throw new RuntimeError({ code: "unavailable", problem: "The database is out of reach." });
    });
    const database = await this.#reader;
    return { database, ledger: new LedgerReader(database) };
  }

  /** One key's reads run one after another, so that keys take turns. One whose client has gone gives undefined. */
  read<T>(key: KeyName, hangUp: AbortSignal, use: (books: LedgerAccess) => Promise<T>): Promise<T | undefined> {
    const start = async (): Promise<T | undefined> => (hangUp.aborted ? undefined : use(await this.books()));
    const reading = (this.#latestReads.get(key) ?? Promise.resolve()).then(start).catch((error: unknown) => {
      if (!hangUp.aborted || error !== hangUp.reason) throw error;
      return undefined;
    });
    this.#latestReads.set(key, reading.then(Boolean, Boolean));
    return reading;
  }

  /** False if the daily sums still lack entries after a short wait. The update then goes on in the background. */
  updateSums(): Promise<boolean> {
    return Promise.race([this.#queueUpdate(), setTimeout(UPDATE_WAIT_MS, false, { ref: false })]);
  }

  /** Jobs run one at a time, and a key has one at most, so a key waits for no more than one job of each other key. */
  async runJob<Job extends AuditJob>(key: KeyName, hangUp: AbortSignal, job: Job): Promise<AuditResults[Job["kind"]]> {
    if (this.#keysWithJobs.has(key)) {
      const problem = "This key has a verification or a statement in progress.";
      throw new RuntimeError({ code: "conflict", problem, remedy: "Try again when it has ended." });
    }
    this.#keysWithJobs.add(key);
    try {
      const { runAuditJob } = await import("./jobs/run-job.ts");
      const signal = AbortSignal.any([hangUp, this.#closing.signal]);
      return await this.#jobs.add(() => runAuditJob(this.#settings, job, signal));
    } finally {
      this.#keysWithJobs.delete(key);
    }
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    this.#closing.abort();
    await Promise.all([this.#update, this.#jobs.onIdle(), ...this.#latestReads.values()]);
    await this.#reader?.then((database) => database.close(), Boolean);
  }

  /** PostgreSQL's client has a pool already. */
  async #openReader(): Promise<Database> {
    const open = (): Promise<Database> => openStore(this.#settings);
    const first = await open();
    return first.kind === "sqlite" ? poolReaders(first, open, READER_CONNECTIONS) : first;
  }

  /** An update that has begun may miss the latest entries, so callers share one that has not. */
  #queueUpdate(): Promise<boolean> {
    if (this.#isUpdateQueued) return this.#update;
    this.#isUpdateQueued = true;
    this.#update = this.#update.then(async () => {
      this.#isUpdateQueued = false;
      if (this.#closing.signal.aborted) return false;
      try {
        await updateDailyUsage(this.#books, this.#closing.signal);
        return true;
      } catch (error) {
        this.#onError(error);
        return false;
      }
    });
    return this.#update;
  }
}
