import { Worker } from "node:worker_threads";
import type { Piece } from "../../../harmony/tokens.ts";
import { problemOf, RuntimeError } from "../../errors.ts";
import { packagePath } from "../../package-path.ts";
import type { Reply, Vocabulary } from "./worker.ts";

export interface Tokenizer {
  /** Control tokens, by their spelling. */
  readonly markers: ReadonlyMap<string, number>;
  /** One more than the highest id that a prompt can hold. */
  readonly size: number;
  encode(pieces: readonly Piece[]): Promise<number[]>;
  bytesOf(id: number): Uint8Array | undefined;
  close(): Promise<void>;
}

/** Loads a tokenizer.json, or without a path the built-in o200k_harmony. */
export async function startTokenizer(path?: string): Promise<Tokenizer> {
  const worker = new Worker(packagePath("dist/src/model/tokenizer/worker.js"), { workerData: path, execArgv: [] });
  const waiting: ((reply: Reply<unknown>) => void)[] = [];
  let gone: Reply<never> | undefined;
  const fail = (error: unknown): void => {
    gone ??= { failure: problemOf(error, "tokenizer_failed") };
    for (const answer of waiting.splice(0)) answer(gone);
  };
  worker.on("message", (reply: Reply<unknown>) => waiting.shift()?.(reply));
  worker.on("error", fail);
  worker.on("exit", () => fail(new Error("The tokenizer has been closed.")));

  async function next<T>(): Promise<T> {
    const reply = gone ?? (await new Promise<Reply<unknown>>((resolve) => waiting.push(resolve)));
    if ("failure" in reply) throw new RuntimeError(reply.failure);
    return reply.value as T;
  }

  const { markers, bytes, offsets } = await next<Vocabulary>();
  return {
    markers,
    size: [...markers.values()].reduce((size, id) => Math.max(size, id + 1), offsets.length - 1),
    encode(pieces: readonly Piece[]): Promise<number[]> {
      worker.postMessage(pieces);
      return next();
    },
    bytesOf(id: number): Uint8Array | undefined {
      const [start = 0, end = 0] = [offsets[id], offsets[id + 1]];
      return end > start ? bytes.subarray(start, end) : undefined;
    },
    async close(): Promise<void> {
      await worker.terminate();
    },
  };
}
