/** A round's tokens as text, for people who want to see what the model was given and what it wrote. */
import type { OutputSplit } from "../../harmony/message.ts";
import type { OutputReader } from "./formats/format.ts";
import { decodeIds, type Tokenizer } from "./tokenizer/tokenizer.ts";

export interface Span {
  readonly text: string;
  readonly tokens: number;
  /** One control token, by its name. Ordinary text that spells such a name is not marked. */
  readonly isControl?: true;
}

export interface OutputSpan extends Span {
  readonly part: keyof OutputSplit;
}

export interface RoundText {
  /** `prompt` has only what was added to the prompt and output of the round before. */
  readonly isAppended: boolean;
  /** False behind a chat upstream, which renders its own prompt. The spans are then our rendering and our counts. */
  readonly isExact: boolean;
  readonly prompt: readonly Span[];
  /** How many UTF-16 units at the start of `prompt` were cached. */
  readonly cachedCharacters: number;
  readonly output: readonly OutputSpan[];
}

/** Of a round that only makes a call. */
export const NO_TEXT: RoundText = { isAppended: true, isExact: true, prompt: [], cachedCharacters: 0, output: [] };

/** Each control token is a span, and so is the text between two. */
export function toSpans(tokenizer: Tokenizer, ids: readonly number[]): Span[] {
  const names = new Map([...tokenizer.markers].map(([name, id]) => [id, name]));
  const spans: Span[] = [];
  let start = 0;
  const endText = (end: number): void => {
    if (end > start) spans.push({ text: decodeIds(tokenizer, ids.slice(start, end)), tokens: end - start });
    start = end + 1;
  };
  for (const [index, id] of ids.entries()) {
    const name = names.get(id);
    if (name === undefined) continue;
    endText(index);
    spans.push({ text: name, tokens: 1, isControl: true });
  }
  endText(ids.length);
  return spans;
}

const CHANNEL_PARTS = ["analysis", "commentary", "final"] as const;

/** Reads the output again with a new `reader`, to learn what each token was counted as. */
export function toOutputSpans(tokenizer: Tokenizer, ids: readonly number[], reader: OutputReader): OutputSpan[] {
  const runs: { readonly part: keyof OutputSplit; readonly ids: number[] }[] = [];
  for (const id of ids) {
    const before = { ...reader.split };
    reader.push(id);
    const part = CHANNEL_PARTS.find((each) => reader.split[each] > before[each]) ?? "framing";
    if (runs.at(-1)?.part !== part) runs.push({ part, ids: [] });
    runs.at(-1)?.ids.push(id);
  }
  return runs.flatMap((run) => toSpans(tokenizer, run.ids).map((span) => ({ ...span, part: run.part })));
}
