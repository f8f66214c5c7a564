/** Encoding is synchronous and can take seconds, so it has a thread of its own. */
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import type { Piece } from "../../../harmony/tokens.ts";
import { toProblem } from "../../errors.ts";
import { type Codec, loadCodec } from "./codec.ts";

export interface TokenizerData {
  readonly markers: ReadonlyMap<string, number>;
  /** Token `id` is `bytes[offsets[id]]` up to `bytes[offsets[id + 1]]`. */
  readonly bytes: Uint8Array;
  readonly offsets: Uint32Array;
  readonly seam: Codec["seam"];
  readonly batchCharacters: number;
}

const port: MessagePort = parentPort as MessagePort;

/** The first reply is the vocabulary. Each later one answers one list of pieces, in order. */
async function reply<T>(work: () => T | Promise<T>): Promise<void> {
  try {
    const value = work();
    port.postMessage({ value: value instanceof Promise ? await value : value });
  } catch (error) {
    port.postMessage({ failure: toProblem(error, "tokenizer_failed") });
  }
}

/** Written in place: a buffer for each of 200,000 tokens would leave the process tens of megabytes larger. */
function packTokens(tokens: Codec["tokens"]): Pick<TokenizerData, "bytes" | "offsets"> {
  const offsets = new Uint32Array(tokens.length + 1);
  for (let id = 0; id < tokens.length; id += 1) {
    const token = tokens[id] ?? "";
    offsets[id + 1] = (offsets[id] ?? 0) + (typeof token === "string" ? Buffer.byteLength(token) : token.length);
  }
  const bytes = Buffer.alloc(offsets.at(-1) ?? 0);
  tokens.forEach((token = "", id) => {
    if (typeof token === "string") bytes.write(token, offsets[id] ?? 0);
    else bytes.set(token, offsets[id]);
  });
  return { bytes, offsets };
}

await reply(async (): Promise<TokenizerData> => {
  const { markers, tokens, seam, batchCharacters, encode } = await loadCodec(workerData);
  // A typed array crosses to the event loop as one copy, where a list would be read number by number.
  const encodePieces = (pieces: readonly Piece[]): Uint32Array => {
    const ids: number[] = [];
    for (const piece of pieces) for (const id of typeof piece === "string" ? encode(piece) : [piece]) ids.push(id);
    return new Uint32Array(ids);
  };
  port.on("message", (pieces: Piece[]) => void reply(() => encodePieces(pieces)));
  return { markers, seam, batchCharacters, ...packTokens(tokens) };
});
