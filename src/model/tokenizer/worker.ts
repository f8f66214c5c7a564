/** Encoding is synchronous and can take seconds, so it has a thread of its own. */
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import type { Piece } from "../../../harmony/tokens.ts";
import { problemOf } from "../../errors.ts";
import { loadCodec } from "./codec.ts";

export interface Vocabulary {
  readonly markers: ReadonlyMap<string, number>;
  /** Token `id` is `bytes[offsets[id]]` up to `bytes[offsets[id + 1]]`. */
  readonly bytes: Uint8Array;
  readonly offsets: Uint32Array;
}

const port: MessagePort = parentPort as MessagePort;

/** The first reply is the vocabulary. Each later one answers one list of pieces, in order. */
async function reply<T>(work: () => T | Promise<T>): Promise<void> {
  try {
    const value = work();
    port.postMessage({ value: value instanceof Promise ? await value : value });
  } catch (error) {
    port.postMessage({ failure: problemOf(error, "tokenizer_failed") });
  }
}

await reply(async (): Promise<Vocabulary> => {
  const { markers, tokenBytes, encode } = await loadCodec(workerData);
  port.on("message", (pieces: Piece[]) => {
    void reply(() => pieces.flatMap((piece) => (typeof piece === "string" ? encode(piece) : piece)));
  });
  const tokens = Array.from(tokenBytes, (token) => token ?? new Uint8Array());
  const offsets = new Uint32Array(tokens.length + 1);
  for (const [id, token] of tokens.entries()) offsets[id + 1] = (offsets[id] ?? 0) + token.length;
  return { markers, offsets, bytes: Buffer.concat(tokens) };
});
