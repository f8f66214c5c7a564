/**
 * The library's `Digits` and `ByteLevel` steps use JavaScript's `\d` and `\s`, where the tokenizer that a model was
 * trained with uses Unicode's. Its `Split` step reads a pattern as that tokenizer does, so both are rewritten as splits.
 */
import { isJsonObject, type Json } from "../../../harmony/message.ts";

const WORDS: string = String.raw`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`;

const splitStep = (Regex: string): Json => ({ type: "Split", pattern: { Regex }, behavior: "Removed", invert: true });

export function withUnicode(step: Json): Json {
  if (!isJsonObject(step)) return step;
  if (Array.isArray(step.pretokenizers)) return { ...step, pretokenizers: step.pretokenizers.map(withUnicode) };
  if (step.type === "Digits") return splitStep(String.raw`\P{N}+|\p{N}${step.individual_digits ? "" : "+"}`);
  // After a split, a prefix space would be put before every word.
  if (step.type !== "ByteLevel" || step.use_regex === false || step.add_prefix_space) return step;
  return { type: "Sequence", pretokenizers: [splitStep(WORDS), { ...step, use_regex: false }] };
}
