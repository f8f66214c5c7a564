import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadCodec } from "../../src/model/tokenizer/codec.ts";
import { temporaryFolder } from "../support/files.ts";

// A space, the two bytes of "½", the three of U+FEFF, and the merges that only a wrong split allows.
const SPELLINGS = ["Ġ", "Â", "½", "ï", "»", "¿", "'", "s", "ĠÂ", "'s"];
const STEPS = [
  { type: "Digits", individual_digits: true },
  { type: "ByteLevel", add_prefix_space: false, use_regex: true },
];

test("any Unicode number is a digit, and U+FEFF is no white space", async () => {
  const path = join(temporaryFolder(), "tokenizer.json");
  const vocab = Object.fromEntries(SPELLINGS.map((spelling, id) => [spelling, id]));
  const json = {
    ...{ added_tokens: [], normalizer: null, post_processor: null, decoder: { type: "ByteLevel" } },
    pre_tokenizer: { type: "Sequence", pretokenizers: STEPS },
    model: { type: "BPE", vocab, merges: ["Ġ Â", "' s"] },
  };
  writeFileSync(path, JSON.stringify(json));
  const { encode } = await loadCodec(path);
  expect([" ½", "\ufeff's", "'s"].map(encode)).toEqual([[0, 1, 2], [3, 4, 5, 6, 7], [9]]);
});
