import { setImmediate } from "node:timers/promises";
import type { Tokenizer } from "../../model/tokenizer/tokenizer.ts";
import { startThread, type Thread, type ThreadRole } from "../../thread.ts";
import type { MatcherReply, MatcherRequest } from "./matchers.ts";
import type { PackedVocabulary } from "./token-table.ts";

export type TokenBytes = Pick<Tokenizer, "size" | "bytesOf">;

export class MatcherTimeout extends Error {}

const WORKER: string = "dist/src/grammar/matcher/worker.js";
const TOKENS_PER_TURN: number = 16_384;

export async function packVocabulary(tokenizer: TokenBytes): Promise<PackedVocabulary> {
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

/** One worker thread, from its start to its exit. It takes one request at a time. */
export class MatcherThread {
  readonly #thread: Thread<undefined>;
  #fault: unknown;

  static async start(tokenizer: TokenBytes, role: ThreadRole): Promise<MatcherThread> {
    return new MatcherThread(await startThread(WORKER, await packVocabulary(tokenizer), "server_error", role));
  }

  private constructor(thread: Thread<undefined>) {
    this.#thread = thread;
  }

  get isAlive(): boolean {
    return this.#fault === undefined;
  }

  /** WebAssembly cannot be interrupted, so a request that misses its deadline ends the thread. */
  async ask(request: MatcherRequest, deadlineMs: number): Promise<MatcherReply> {
    const timer = setTimeout(() => this.stop(new MatcherTimeout(`It took more than ${deadlineMs} ms.`)), deadlineMs);
    const reply = await this.#thread.ask<MatcherReply>(request).catch((error) => void this.stop(error));
    clearTimeout(timer);
    if (!this.isAlive) throw this.#fault;
    return reply;
  }

  close(): Promise<void> {
    return this.stop(new Error("The grammars are closed."));
  }

  async stop(fault: unknown): Promise<void> {
    this.#fault ??= fault;
    await this.#thread.close();
  }
}
