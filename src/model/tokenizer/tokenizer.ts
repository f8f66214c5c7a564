import type { Piece } from "../../../harmony/tokens.ts";
import { startThread } from "../../thread.ts";
import { batchPieces } from "./batches.ts";
import type { TokenizerData } from "./worker.ts";

export interface Tokenizer {
  /** Control tokens, by their spelling. */
  readonly markers: ReadonlyMap<string, number>;
  /** One more than the highest id that a prompt can hold. */
  readonly size: number;
  encode(pieces: readonly Piece[]): Promise<number[]>;
  bytesOf(id: number): Uint8Array | undefined;
  close(): Promise<void>;
}

/** A token's bytes, or the name of a control token. Empty for an unused id. */
export const spellToken = (tokenizer: Tokenizer, id: number): Uint8Array =>
  tokenizer.bytesOf(id) ?? Buffer.from([...tokenizer.markers].find(([, marker]) => marker === id)?.[0] ?? "");

export const decodeIds = (tokenizer: Tokenizer, ids: readonly number[]): string =>
  Buffer.concat(ids.map((id) => spellToken(tokenizer, id))).toString();

/** Loads a tokenizer.json, or without a path the built-in o200k_harmony. */
export async function startTokenizer(path?: string): Promise<Tokenizer> {
  const thread = await startThread<TokenizerData>("dist/src/model/tokenizer/worker.js", path, "tokenizer_failed");
  const { markers, bytes, offsets, seam } = thread.greeting;
  return {
    markers,
    size: [...markers.values()].reduce((size, id) => Math.max(size, id + 1), offsets.length - 1),
    // The thread answers in order, so other prompts get their turn only between two batches of a long one.
    async encode(pieces: readonly Piece[]): Promise<number[]> {
      const ids: number[] = [];
      for (const batch of batchPieces(pieces, seam))
        for (const id of await thread.ask<Uint32Array>(batch)) ids.push(id);
      return ids;
    },
    bytesOf(id: number): Uint8Array | undefined {
      const [start = 0, end = 0] = [offsets[id], offsets[id + 1]];
      return end > start ? bytes.subarray(start, end) : undefined;
    },
    close: thread.close,
  };
}
