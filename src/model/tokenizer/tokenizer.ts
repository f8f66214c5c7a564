import type { Piece } from "../../../harmony/tokens.ts";
import { RuntimeError } from "../../errors.ts";
import { startThread, type Thread, type ThreadRole } from "../../thread.ts";
import { type Caller, THE_RUNTIME, ThreadPool } from "../../thread-pool.ts";
import { BATCH_CHARACTERS, batchPieces, countCharacters, MAX_UNBROKEN_CHARACTERS } from "./batches.ts";
import type { TokenizerData } from "./worker.ts";

export interface EncodeOptions {
  readonly caller?: Caller;
  readonly signal?: AbortSignal;
}

export interface Tokenizer {
  /** Control tokens, by their spelling. */
  readonly markers: ReadonlyMap<string, number>;
  /** One more than the highest id that a prompt can hold. */
  readonly size: number;
  /** Matches just before a place where a text can be cut without changing its ids. */
  readonly seam?: RegExp;
  /** How many characters take a few milliseconds to encode. */
  readonly batchCharacters?: number;
  /** Whose view of the tokenizer this is. */
  readonly caller?: Caller;
  /** Encodes each text piece on its own, as ordinary tokens. */
  encode(pieces: readonly Piece[], options?: EncodeOptions): Promise<number[]>;
  bytesOf(id: number): Uint8Array | undefined;
  close(): Promise<void>;
}

const markerNames: WeakMap<Tokenizer["markers"], ReadonlyMap<number, Uint8Array>> = new WeakMap();

function spellMarker({ markers }: Tokenizer, id: number): Uint8Array | undefined {
  const names = markerNames.get(markers) ?? new Map(Array.from(markers, ([name, id]) => [id, Buffer.from(name)]));
  markerNames.set(markers, names);
  return names.get(id);
}

/** A token's bytes, or the name of a control token. Empty for an unused id. */
export const spellToken = (tokenizer: Tokenizer, id: number): Uint8Array =>
  tokenizer.bytesOf(id) ?? spellMarker(tokenizer, id) ?? Buffer.alloc(0);

export const decodeIds = (tokenizer: Tokenizer, ids: readonly number[]): string =>
  Buffer.concat(ids.map((id) => spellToken(tokenizer, id))).toString();

/** Only text that could not be cut makes a batch this large. */
const isLong = (batch: readonly Piece[], size: number): boolean => countCharacters(batch) > 3 * size;

const unbrokenText = (): RuntimeError =>
  new RuntimeError({
    code: "context_length_exceeded",
    param: "input",
    problem: `The prompt has over ${MAX_UNBROKEN_CHARACTERS} characters that must be tokenized as one piece.`,
    remedy: "Break that text into words or messages, or shorten it.",
  });

/** Loads a tokenizer.json, or without a path the built-in o200k_harmony. */
export async function startTokenizer(path?: string): Promise<Tokenizer> {
  const start = (role?: ThreadRole): Promise<Thread<TokenizerData>> =>
    startThread("dist/src/model/tokenizer/worker.js", path, "tokenizer_failed", role);
  const first = await start();
  const { markers, bytes, offsets, seam, batchCharacters } = first.greeting;
  const forShort = new ThreadPool({ start, first, maxThreads: 1 });
  // One batch can take seconds, and cannot be interrupted. Such batches never hold the thread that everyone needs.
  const forLong = new ThreadPool({ start, maxThreads: 2, isDisposable: true });
  return {
    markers,
    seam,
    batchCharacters,
    size: [...markers.values()].reduce((size, id) => Math.max(size, id + 1), offsets.length - 1),
    async encode(pieces: readonly Piece[], { caller = THE_RUNTIME, signal }: EncodeOptions = {}): Promise<number[]> {
      const ids: number[] = [];
      for (const batch of batchPieces(pieces, seam, batchCharacters)) {
        if (countCharacters(batch.slice(-1)) > MAX_UNBROKEN_CHARACTERS) throw unbrokenText();
        const pool = isLong(batch, batchCharacters) ? forLong : forShort;
        for (const id of await pool.run(caller, (thread) => thread.ask<Uint32Array>(batch), { signal })) ids.push(id);
      }
      return ids;
    },
    bytesOf(id: number): Uint8Array | undefined {
      const [start = 0, end = 0] = [offsets[id], offsets[id + 1]];
      return end > start ? bytes.subarray(start, end) : undefined;
    },
    async close(): Promise<void> {
      await Promise.all([forShort.close(), forLong.close()]);
    },
  };
}

/** Its work takes the caller's turns. The caller's signal ends only that on prompts, since bills need the rest. */
export const tokenizerForCaller = (tokenizer: Tokenizer, caller: Caller): Tokenizer => ({
  ...tokenizer,
  caller,
  encode: (pieces, options) => tokenizer.encode(pieces, { ...options, caller }),
});

/** An upper bound on the tokens that cutting through a word can add to the count. */
const TOKENS_PER_CUT: number = 16;
/** A prompt up to this size is always read to its end, so that a refusal can give its exact count. */
const EXACT_CHARACTERS: number = 65_536;

export const contextOverflow = (promptTokens: string | number, contextTokens: number): RuntimeError =>
  new RuntimeError({
    code: "context_length_exceeded",
    param: "input",
    problem: `The prompt has ${promptTokens} tokens; the context holds ${contextTokens}, the answer included.`,
    remedy: "Shorten the input, or raise --context if the model allows more.",
  });

/** Encodes a prompt, and refuses one that leaves no room to answer. It stops reading once that is certain. */
export async function encodeWithin(
  tokenizer: Tokenizer,
  pieces: readonly Piece[],
  contextTokens: number,
): Promise<number[]> {
  const size = tokenizer.batchCharacters ?? BATCH_CHARACTERS;
  const isExact = countCharacters(pieces) <= EXACT_CHARACTERS;
  const signal = isExact ? undefined : tokenizer.caller?.signal;
  const refuseFrom = (tokens: number): void => {
    if (!isExact && tokens >= contextTokens) throw contextOverflow(`at least ${tokens}`, contextTokens);
  };
  const ids: number[] = [];
  for (const batch of batchPieces(pieces, tokenizer.seam, size)) {
    refuseFrom(ids.length);
    // Slices are quick and can be given up, where the whole takes seconds.
    let leastTokens = ids.length;
    for (const slice of isLong(batch, size) ? sliceText(batch.at(-1) as string, size / 2) : []) {
      leastTokens += Math.max((await tokenizer.encode([slice], { signal })).length - TOKENS_PER_CUT, 0);
      refuseFrom(leastTokens);
    }
    for (const id of await tokenizer.encode(batch, { signal })) ids.push(id);
  }
  if (ids.length >= contextTokens) throw contextOverflow(ids.length, contextTokens);
  return ids;
}

/** Text past the limit is refused anyway. */
function* sliceText(text: string, size: number): Generator<string> {
  for (let start = 0; start < Math.min(text.length, MAX_UNBROKEN_CHARACTERS); start += size)
    yield text.slice(start, start + size);
}

/** The size of a prompt, whether or not it fits. Its ids, which may be millions, are not kept. */
export async function countTokens(tokenizer: Tokenizer, pieces: readonly Piece[]): Promise<number> {
  const signal = tokenizer.caller?.signal;
  let tokens = 0;
  for (const batch of batchPieces(pieces, tokenizer.seam, tokenizer.batchCharacters))
    tokens += (await tokenizer.encode(batch, { signal })).length;
  return tokens;
}
