import { setImmediate } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { packagePath } from "../../../package-path.ts";
import type { Tokenizer } from "../../tokenizer/tokenizer.ts";
import type { PackedVocabulary } from "./token-table.ts";
import type { Reply, Request } from "./worker.ts";

export type TokenBytes = Pick<Tokenizer, "size" | "bytesOf">;

export class DeadlinePassed extends Error {}

const TOKENS_PER_TURN: number = 16_384;

export async function pack(tokenizer: TokenBytes): Promise<PackedVocabulary> {
  const offsets = new Uint32Array(tokenizer.size + 1);
  const batches: Uint8Array[] = [];
  for (let start = 0; start < tokenizer.size; start += TOKENS_PER_TURN) {
    const batch: Uint8Array[] = [];
    for (let id = start; id < Math.min(start + TOKENS_PER_TURN, tokenizer.size); id += 1) {
      const bytes = tokenizer.bytesOf(id);
      if (bytes !== undefined) batch.push(bytes);
      offsets[id + 1] = (offsets[id] ?? 0) + (bytes?.length ?? 0);
    }
    batches.push(Buffer.concat(batch));
    await setImmediate();
  }
  return { bytes: Buffer.concat(batches), offsets };
}

/** One life of the worker. It takes one request at a time. */
export class MatcherThread {
  readonly #worker: Worker;
  #waiting: { resolve(reply: Reply): void; reject(error: unknown): void } | undefined;
  #fault: unknown;

  static async start(tokenizer: TokenBytes): Promise<MatcherThread> {
    const thread = new MatcherThread(await pack(tokenizer));
    await thread.#reply();
    return thread;
  }

  private constructor(workerData: PackedVocabulary) {
    this.#worker = new Worker(packagePath("dist/src/model/grammar/matcher/worker.js"), { workerData, execArgv: [] });
    this.#worker.on("message", (reply: Reply) => this.#waiting?.resolve(reply));
    this.#worker.on("error", (error) => this.stop(error));
    this.#worker.on("exit", () => this.stop(new Error("The grammar thread has ended.")));
  }

  get isAlive(): boolean {
    return this.#fault === undefined;
  }

  /** WebAssembly cannot be interrupted, so a request that is late takes the thread with it. */
  async ask(request: Request, deadlineMs: number): Promise<Reply> {
    const timer = setTimeout(() => this.stop(new DeadlinePassed(`It took more than ${deadlineMs} ms.`)), deadlineMs);
    this.#worker.postMessage(request);
    return this.#reply().finally(() => clearTimeout(timer));
  }

  async stop(fault: unknown): Promise<void> {
    this.#fault ??= fault;
    this.#waiting?.reject(this.#fault);
    await this.#worker.terminate();
  }

  #reply(): Promise<Reply> {
    if (!this.isAlive) return Promise.reject(this.#fault);
    return new Promise((resolve, reject) => {
      this.#waiting = { resolve, reject };
    });
  }
}
