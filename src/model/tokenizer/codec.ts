import { Tokenizer } from "@huggingface/tokenizers";
import { z } from "zod";
import { isJsonObject, type Json } from "../../../harmony/message.ts";
import { CONTROLS, controlMarker, O200K_CONTROL_IDS } from "../../../harmony/tokens.ts";
import { unsupportedModel } from "../../weights/errors.ts";
import { readModelJson } from "../../weights/model-files.ts";
import { byteLevelBytes } from "./byte-level.ts";

/** A vocabulary, and an encoder that never produces control tokens. */
export interface Codec {
  /** Control tokens, by their spelling. */
  readonly markers: ReadonlyMap<string, number>;
  /** By id, as text or as bytes, with gaps at control tokens. */
  readonly tokens: readonly (string | ArrayLike<number> | undefined)[];
  /** Matches just before a place where a text can be cut without changing its ids. Undefined if none is known. */
  readonly seam?: RegExp;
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
  return { markers, tokens: tokenBytes, encode };
}

/**
 * o200k first splits a text into words, which it encodes one by one. No word has a space after a visible character, or
 * a letter or digit after a line break, and the words on either side of such a place do not depend on the other.
 */
const O200K_BOUNDARY: RegExp = /\P{White_Space}(?= )|\n(?=[\p{L}\p{N}])/u;

async function o200kCodec(): Promise<Codec> {
  const { encode } = await import("gpt-tokenizer/encoding/o200k_base");
  const { default: ranks } = await import("gpt-tokenizer/bpeRanks/o200k_base");
  const markers = new Map(CONTROLS.map((control) => [controlMarker(control), O200K_CONTROL_IDS[control]]));
  return {
    markers: markers.set("<|endoftext|>", 199999),
    tokens: ranks,
    seam: O200K_BOUNDARY,
    encode: (text) => encode(text, { disallowedSpecial: new Set() }),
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
