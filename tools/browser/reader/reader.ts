import { type ChildProcess, fork } from "node:child_process";
import { join } from "node:path";
import PQueue from "p-queue";
import { PACKAGE_ROOT } from "../../package-root.ts";
import { BYTES_PER_MB, describeError, withDeadline } from "../failures.ts";
import type { Jobs, ReaderJob, ReaderReply } from "./main.ts";

const MEMORY_MB: number = 512;

/** A process, since a thread's limits leave out buffers, and a thread that runs out of heap can end the server. */
class ReaderProcess {
  readonly ended: Promise<void>;
  readonly #child: ChildProcess;
  #settle: ((reply: ReaderReply) => void) | undefined;
  #isRetired: boolean = false;

  constructor() {
    this.#child = fork(join(PACKAGE_ROOT, "dist/tools/browser/reader/main.js"), [String(MEMORY_MB * BYTES_PER_MB)], {
      execArgv: [`--max-old-space-size=${MEMORY_MB * 0.75}`],
      env: {},
      serialization: "advanced",
      stdio: ["ignore", "ignore", "ignore", "ipc"],
      // In its own process group, it is not hit by the Ctrl-C that is meant for the runtime.
      detached: process.platform !== "win32",
    });
    this.#child.on("message", (reply: ReaderReply) => this.#settle?.(reply));
    this.ended = new Promise((resolve) => {
      const fail = (failure: string): void => {
        this.#isRetired = true;
        this.#settle?.({ failure });
        resolve();
      };
      this.#child.on("error", (error) => fail(`The process that reads pages did not start. ${describeError(error)}`));
      this.#child.on("exit", (code) =>
        fail(code === null ? `Reading it needs more than ${MEMORY_MB} MB of memory.` : "Reading it failed."),
      );
    });
    // While a job runs, its deadline keeps the runtime alive.
    this.#child.unref();
    this.#child.channel?.unref();
  }

  get isReusable(): boolean {
    return !this.#isRetired && this.#settle === undefined;
  }

  run(job: ReaderJob): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.#settle = (reply) => {
        this.#settle = undefined;
        // A process that holds much memory is not reused, so that the next job has its full limit.
        this.#isRetired ||= (reply.memoryBytes ?? 0) > (MEMORY_MB * BYTES_PER_MB) / 2;
        if ("failure" in reply) reject(new Error(reply.failure));
        else resolve(reply.value);
      };
      // If the job cannot be sent, the process has ended, and that is reported.
      this.#child.send(job, () => {});
    });
  }

  end(): Promise<void> {
    this.#isRetired = true;
    this.#child.ref();
    this.#child.kill("SIGKILL");
    return this.ended;
  }
}

const MAX_READERS: number = 4;
const IDLE_MS: number = 30_000;

/** Runs each job in a process that does nothing else meanwhile, so that ending the job harms no other. */
export class ReaderPool {
  readonly #timeoutSeconds: number;
  readonly #queue: PQueue = new PQueue({ concurrency: MAX_READERS });
  readonly #all: Set<ReaderProcess> = new Set();
  readonly #idle: Map<ReaderProcess, NodeJS.Timeout> = new Map();
  #isClosed: boolean = false;

  constructor(timeoutSeconds: number) {
    this.#timeoutSeconds = timeoutSeconds;
  }

  run<Name extends keyof Jobs>(
    name: Name,
    input: Parameters<Jobs[Name]>[0],
    signal: AbortSignal,
  ): Promise<Awaited<ReturnType<Jobs[Name]>>> {
    const job = async (): Promise<unknown> => {
      signal.throwIfAborted();
      const reader = this.#take();
      try {
        return await withDeadline(this.#timeoutSeconds, signal, () => reader.run({ name, input }));
      } finally {
        if (reader.isReusable) this.#idle.set(reader, setTimeout(() => reader.end(), IDLE_MS).unref());
        else reader.end();
      }
    };
    return this.#queue.add(job) as Promise<Awaited<ReturnType<Jobs[Name]>>>;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#all].map((reader) => reader.end()));
  }

  /** Takes the most recently used reader, so that the others stay idle and exit. */
  #take(): ReaderProcess {
    if (this.#isClosed) throw new Error("The browser is closed.");
    const reader = [...this.#idle.keys()].findLast(({ isReusable }) => isReusable) ?? this.#start();
    this.#wake(reader);
    return reader;
  }

  #start(): ReaderProcess {
    const reader = new ReaderProcess();
    this.#all.add(reader);
    reader.ended.then(() => {
      this.#all.delete(reader);
      this.#wake(reader);
    });
    return reader;
  }

  #wake(reader: ReaderProcess): void {
    clearTimeout(this.#idle.get(reader));
    this.#idle.delete(reader);
  }
}
