import type { Piece } from "../../../harmony/tokens.ts";
import { RuntimeError } from "../../errors.ts";
import { startThread } from "../../thread.ts";
import { batchPieces } from "./batches.ts";
import type { TokenizerData } from "./worker.ts";

export interface Tokenizer {
  /** Control tokens, by their spelling. */
  readonly markers: ReadonlyMap<string, number>;
  /** One more than the highest id that a prompt can hold. */
  readonly size: number;
  /** Encodes each text piece on its own, as ordinary tokens. */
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

const SLICE_CHARACTERS: number = 8192;
/** An upper bound on the tokens that cutting through a word can add to the count. */
const TOKENS_PER_CUT: number = 16;

export const contextOverflow = (promptTokens: string | number, contextTokens: number): RuntimeError =>
  new RuntimeError({
    code: "context_length_exceeded",
    param: "input",
    problem: `The prompt has ${promptTokens} tokens; the context holds ${contextTokens}, the answer included.`,
    remedy: "Shorten the input, or raise --context if the model allows more.",
  });

/**
 * Encodes a prompt, and refuses one that leaves no room to answer. Megabytes take many seconds to encode, while every
 * other run waits. So a long text is first counted in slices, and refused once it exceeds the context.
 */
export async function encodeWithin(
  tokenizer: Tokenizer,
  pieces: readonly Piece[],
  contextTokens: number,
): Promise<number[]> {
  const texts = pieces.filter((piece) => typeof piece === "string");
  const characters = texts.reduce((sum, text) => sum + text.length, 0);
  if (characters > 8 * SLICE_CHARACTERS) await measure(tokenizer, texts, contextTokens);
  const ids = await tokenizer.encode(pieces);
  if (ids.length >= contextTokens) throw contextOverflow(ids.length, contextTokens);
  return ids;
}

async function measure(tokenizer: Tokenizer, texts: readonly string[], contextTokens: number): Promise<void> {
  const slices = texts.flatMap((text) =>
    Array.from({ length: Math.ceil(text.length / SLICE_CHARACTERS) }, (_, index) =>
      text.slice(index * SLICE_CHARACTERS, (index + 1) * SLICE_CHARACTERS),
    ),
  );
  let tokens = 0;
  // A full slice ends its batch, so a batch has at most one cut.
  for (const batch of batchPieces(slices, undefined, SLICE_CHARACTERS)) {
    tokens += Math.max((await tokenizer.encode(batch)).length - TOKENS_PER_CUT, 0);
    if (tokens > contextTokens) throw contextOverflow(`at least ${tokens}`, contextTokens);
  }
}
