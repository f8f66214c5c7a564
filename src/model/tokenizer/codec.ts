import { isDeepStrictEqual } from "node:util";
import { Tokenizer } from "@huggingface/tokenizers";
import { z } from "zod";
import { isJsonObject, type Json } from "../../../harmony/message.ts";
import { CONTROLS, controlMarker, O200K_CONTROL_IDS } from "../../../harmony/tokens.ts";
import { unsupportedModel } from "../../weights/errors.ts";
import { readModelJson } from "../../weights/model-files.ts";
import { BATCH_CHARACTERS } from "./batches.ts";
import { byteLevelBytes } from "./byte-level.ts";

/** A vocabulary, and an encoder that never produces control tokens. */
export interface Codec {
  /** Control tokens, by their spelling. */
  readonly markers: ReadonlyMap<string, number>;
  /** By id, as text or as bytes, with gaps at control tokens. */
  readonly tokens: readonly (string | ArrayLike<number> | undefined)[];
  /** Matches just before a place where a text can be cut without changing its ids. Undefined if none is known. */
  readonly seam?: RegExp;
  /** How many characters take a few milliseconds to encode. */
  readonly batchCharacters: number;
  encode(text: string): number[];
}

const TOKENIZER_JSON = z.looseObject({
  pre_tokenizer: z.custom<Json>().default(null),
  added_tokens: z.array(z.looseObject({ id: z.int(), content: z.string(), special: z.boolean() })),
  decoder: z.looseObject({ type: z.string() }).nullable(),
  model: z.looseObject({ vocab: z.custom<Record<string, number>>((vocab) => typeof vocab === "object") }),
});

/** Without a path, the built-in o200k_harmony. */
export async function loadCodec(path: string | undefined): Promise<Codec> {
  if (path === undefined) return o200kCodec();
  const json = await readModelJson(path, TOKENIZER_JSON);
  const isMarker = (token: { special: boolean; content: string }): boolean =>
    token.special || /^<.+>$/.test(token.content);
  const markers = new Map(json.added_tokens.filter(isMarker).map(({ content, id }) => [content, id]));
  // gpt-oss's file describes the built-in encoding, which loads faster and in less than half the memory.
  if (CONTROLS.every((control) => markers.get(controlMarker(control)) === O200K_CONTROL_IDS[control]))
    return o200kCodec();
  if (json.decoder?.type !== "ByteLevel") {
    throw unsupportedModel("its tokenizer is not a byte-level BPE", "Use a model whose tokenizer is.");
  }

  // Left among the added tokens, a marker that a user typed would be encoded as the control token.
  const words = json.added_tokens.filter((token) => !isMarker(token));
  const tokenizer = new Tokenizer({ ...json, added_tokens: words, pre_tokenizer: withUnicode(json.pre_tokenizer) }, {});
  const tokenBytes: (Uint8Array | undefined)[] = [];
  for (const [spelling, id] of Object.entries(json.model.vocab)) tokenBytes[id] = byteLevelBytes(spelling);
  for (const { content, id } of words) tokenBytes[id] = Buffer.from(content);
  for (const id of markers.values()) tokenBytes[id] = undefined;
  // Some vocabularies lack a few control bytes. Their reference tokenizer skips those, and so do we.
  const encode = (text: string): number[] =>
    tokenizer.encode(text, { add_special_tokens: false }).ids.filter(Number.isInteger);
  const isPlain = words.every(({ content, lstrip, rstrip }) => !lstrip && !rstrip && !BEFORE_SPACE.test(content));
  const seam = isPlain && splitsBeforeSpaces(tokenizer) ? BEFORE_SPACE : undefined;
  return { markers, tokens: tokenBytes, seam, batchCharacters: BATCH_CHARACTERS / 8, encode };
}

const BEFORE_SPACE: RegExp = /\P{White_Space}(?= )/u;
/** One of each class that pre-tokenizers tell apart. */
const VISIBLE_SAMPLES: readonly string[] = ["a", "A", "1", "123", ".", "'", "'s", "é", "\u0301", "漢", "あ", "😀"];

/** Whether a space after a visible character always begins a new word, with no effect on the words around it. */
function splitsBeforeSpaces({ normalizer, pre_tokenizer: split }: Tokenizer): boolean {
  const listWords = (text: string): string[] => split?.pre_tokenize(normalizer?.normalize(text) ?? text) ?? [text];
  const endings = [...VISIBLE_SAMPLES, "", " ", " a", "\n", "\t"].map((it) => ` ${it}`);
  return VISIBLE_SAMPLES.every((start) =>
    endings.every((end) => isDeepStrictEqual(listWords(start + end), [...listWords(start), ...listWords(end)])),
  );
}

/**
 * o200k first splits a text into words, which it encodes one by one. No word has a space after a visible character,
 * a letter or digit after a line break, or a comma or quote after a letter or digit. The words on either side of such a
 * place do not depend on the other.
 */
const O200K_BOUNDARY: RegExp = /\P{White_Space}(?= )|\n(?=[\p{L}\p{N}])|[a-zA-Z0-9\u4e00-\u9fa5](?=[,"，。])/u;

/** The library caches 100,000 words of any length, and each keeps alive the whole text that it was cut from. */
const CACHED_CHARACTERS: number = 2 ** 22;

async function o200kCodec(): Promise<Codec> {
  const { encode, clearMergeCache } = await import("gpt-tokenizer/encoding/o200k_base");
  const { default: ranks } = await import("gpt-tokenizer/bpeRanks/o200k_base");
  const markers = new Map(CONTROLS.map((control) => [controlMarker(control), O200K_CONTROL_IDS[control]]));
  let cachedCharacters = 0;
  return {
    markers: markers.set("<|startoftext|>", 199998).set("<|endoftext|>", 199999),
    tokens: ranks,
    seam: O200K_BOUNDARY,
    batchCharacters: BATCH_CHARACTERS,
    encode(text: string): number[] {
      cachedCharacters += text.length;
      if (cachedCharacters > CACHED_CHARACTERS) {
        clearMergeCache();
        cachedCharacters = text.length;
      }
      return encode(text, { disallowedSpecial: new Set() });
    },
  };
}

// The library's `Digits` and `ByteLevel` steps use JavaScript's `\d` and `\s`, where the tokenizer that a model was
// trained with uses Unicode's. Its `Split` step reads a pattern as that tokenizer does, so both are rewritten as splits.
const WORDS: string = String.raw`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`;

const splitStep = (Regex: string): Json => ({ type: "Split", pattern: { Regex }, behavior: "Removed", invert: true });

function withUnicode(step: Json): Json {
  if (!isJsonObject(step)) return step;
  if (Array.isArray(step.pretokenizers)) return { ...step, pretokenizers: step.pretokenizers.map(withUnicode) };
  if (step.type === "Digits") return splitStep(String.raw`\P{N}+|\p{N}${step.individual_digits ? "" : "+"}`);
  // After a split, a prefix space would be put before every word.
  if (step.type !== "ByteLevel" || step.use_regex === false || step.add_prefix_space) return step;
  return { type: "Sequence", pretokenizers: [splitStep(WORDS), { ...step, use_regex: false }] };
}
