import PQueue from "p-queue";
import { withDeadline } from "../failures.ts";
import type { Jobs } from "./main.ts";
import { ReaderProcess } from "./reader.ts";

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
