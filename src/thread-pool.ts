/** Shares worker threads among API keys, so that what one key sends does not hold up another. */
import { RuntimeError } from "./errors.ts";
import type { ThreadRole } from "./thread.ts";

/** Whom a piece of work is for. */
export interface Caller {
  /** Null on a server that has no keys. Each request is then a party of its own. */
  readonly key: string | null;
  /** Fires when the work is no longer wanted. */
  readonly signal?: AbortSignal;
}

/** For work that belongs to no request. */
export const THE_RUNTIME: Caller = { key: null };

export interface PooledThread {
  readonly isAlive: boolean;
  close(): Promise<void>;
}

export interface PoolOptions<T> {
  start(role: ThreadRole): Promise<T>;
  readonly maxThreads: number;
  /** A thread that has been started already. */
  readonly first?: T;
  /** For threads that few requests need. They end when idle, and with a job that is no longer wanted. */
  readonly isDisposable?: boolean;
}

export interface JobOptions {
  readonly signal?: AbortSignal;
  /** It goes before the same party's other jobs. */
  readonly isUrgent?: boolean;
  /** It is likely to be slow, so it leaves the first thread to others, and itself waits for a spare to start. */
  readonly isHeavy?: boolean;
}

type Party = string | Caller;

interface Job<T> extends Omit<JobOptions, "signal"> {
  run(thread: T): Promise<void>;
  fail(error: unknown): void;
}

interface Worker<T> {
  readonly thread: T;
  /** `slow`: its job has run for `PATIENCE_MS`. */
  state: "idle" | "busy" | "slow";
  timer?: NodeJS.Timeout;
}

/** Another thread costs memory and has cold caches, so it is used only once a job has held a thread for this long. */
const PATIENCE_MS: number = 25;
const IDLE_MS: number = 60_000;

const cancelled = (): RuntimeError => new RuntimeError({ code: "cancelled", problem: "The request was cancelled." });

/** Parties take turns, and each has one job running at most. So no party can hold more than one thread. */
export class ThreadPool<T extends PooledThread> {
  readonly #options: PoolOptions<T>;
  /** In the order of their turns. */
  readonly #waiting: Map<Party, Job<T>[]> = new Map();
  readonly #running: Set<Party> = new Set();
  #workers: Worker<T>[];
  #starting: Promise<void> | undefined;
  #isClosed: boolean = false;

  constructor(options: PoolOptions<T>) {
    this.#options = options;
    this.#workers = options.first === undefined ? [] : [{ thread: options.first, state: "idle" }];
  }

  /** Rejects as soon as the signal fires. */
  async run<R>(caller: Caller, work: (thread: T) => Promise<R>, options: JobOptions = {}): Promise<R> {
    const { signal, isUrgent, isHeavy } = options;
    if (signal?.aborted) throw cancelled();
    const party = caller.key ?? caller;
    let abandon = (): void => {};
    return new Promise<R>((resolve, reject) => {
      let home: T | undefined;
      const run = (thread: T): Promise<void> => {
        home = thread;
        return work(thread).then(resolve, reject);
      };
      const job = { isUrgent, isHeavy, run, fail: reject };
      abandon = (): void => {
        reject(cancelled());
        if (home === undefined) this.#remove(party, job);
        else if (this.#options.isDisposable) void home.close();
      };
      signal?.addEventListener("abort", abandon);
      const jobs = this.#waiting.get(party) ?? [];
      jobs.splice(isUrgent ? jobs.findLastIndex((it) => it.isUrgent) + 1 : jobs.length, 0, job);
      this.#waiting.set(party, jobs);
      this.#dispatch();
    }).finally(() => signal?.removeEventListener("abort", abandon));
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#dispatch();
    await this.#starting;
    for (const { timer } of this.#workers) clearTimeout(timer);
    await Promise.all(this.#workers.map(({ thread }) => thread.close()));
  }

  #remove(party: Party, job: Job<T>): void {
    const rest = this.#waiting.get(party)?.filter((it) => it !== job) ?? [];
    if (rest.length > 0) this.#waiting.set(party, rest);
    else this.#waiting.delete(party);
  }

  #failWaiting(error: unknown): void {
    for (const job of [...this.#waiting.values()].flat()) job.fail(error);
    this.#waiting.clear();
  }

  #dispatch(): void {
    if (this.#isClosed) this.#failWaiting(new Error("The runtime has been closed."));
    this.#workers = this.#workers.filter(({ thread }) => thread.isAlive);
    for (const [party, jobs] of this.#waiting) {
      if (this.#running.has(party)) continue;
      const job = jobs[0] as Job<T>;
      const worker = this.#workers.slice(job.isHeavy ? 1 : 0).find(({ state }) => state !== "slow");
      if (worker === undefined) this.#grow();
      if (worker?.state === "idle") {
        jobs.shift();
        if (jobs.length === 0) this.#waiting.delete(party);
        void this.#execute(worker, party, job);
      } else if (!job.isHeavy) return;
    }
  }

  #grow(): void {
    if (this.#starting !== undefined || this.#workers.length >= this.#options.maxThreads) return;
    const add = (thread: T): void => {
      const worker: Worker<T> = { thread, state: "idle" };
      this.#workers.push(worker);
      this.#rest(worker);
    };
    this.#starting = this.#options
      .start({ isSpare: this.#options.isDisposable || this.#workers.length > 0 })
      .then(add, (error) => this.#failWaiting(error))
      .finally(() => {
        this.#starting = undefined;
        this.#dispatch();
      });
  }

  async #execute(worker: Worker<T>, party: Party, job: Job<T>): Promise<void> {
    clearTimeout(worker.timer);
    worker.state = "busy";
    worker.timer = setTimeout(() => {
      worker.state = "slow";
      this.#dispatch();
    }, PATIENCE_MS);
    this.#running.add(party);
    await job.run(worker.thread);
    this.#running.delete(party);
    // The party's next turn comes after those of all who waited meanwhile.
    const jobs = this.#waiting.get(party);
    this.#waiting.delete(party);
    if (jobs !== undefined) this.#waiting.set(party, jobs);
    this.#rest(worker);
    this.#dispatch();
  }

  #rest(worker: Worker<T>): void {
    clearTimeout(worker.timer);
    worker.state = "idle";
    if (worker === this.#workers[0] && !this.#options.isDisposable) return;
    worker.timer = setTimeout(() => void worker.thread.close(), IDLE_MS).unref();
  }
}
