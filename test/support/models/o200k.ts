import { decode, encode } from "gpt-tokenizer/encoding/o200k_base";
import { harmonyEncoding } from "../../../src/model/formats/harmony/harmony-format.ts";
import { startTokenizer } from "../../../src/model/tokenizer/tokenizer.ts";

/** It lasts as long as the worker. */
export const tokenizer = await startTokenizer();
export const encoding = { ...harmonyEncoding(tokenizer), encode: tokenizer.encode };

export const MARKERS = {
  "<|endoftext|>": 199999,
  "<|return|>": 200002,
  "<|constrain|>": 200003,
  "<|channel|>": 200005,
  "<|start|>": 200006,
  "<|end|>": 200007,
  "<|message|>": 200008,
  "<|call|>": 200012,
  "<|reserved|>": 200100,
};

/** Text as ids, its markers as real control tokens. It shares no code with the product. */
export const ids = (text) => text.split(/(<\|\w+\|>)/).flatMap((part) => MARKERS[part] ?? encode(part));

/** Control tokens are spelt as ‹name›, to tell them from text that only looks like one. */
export function spell(tokens) {
  const parts = [[]];
  for (const id of tokens) {
    const marker = Object.keys(MARKERS).find((name) => MARKERS[name] === id);
    if (marker) parts.push(`‹${marker.slice(2, -2)}›`, []);
    else parts.at(-1).push(id);
  }
  return parts.map((part) => (typeof part === "string" ? part : decode(part))).join("");
}

export const unspell = (text) => text.replace(/‹(\w+)›/g, "<|$1|>");
