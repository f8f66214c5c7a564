import { findKeptSpans } from "../../api/runs/prompt-spans.ts";
import type { WireRound, WireRoundText, WireSpan } from "../../api/runs/wire.ts";
import type { RoundPartName } from "../../audit/runs/round-parts.ts";

export interface ColouredSpan extends Pick<WireSpan, "text" | "control"> {
  readonly part?: RoundPartName;
}

/** The whole prompt of `rounds[index]`, cut where its cached tokens and its re-read tokens end. */
export function colourPrompt(rounds: readonly WireRound[], index: number): ColouredSpan[] {
  const { entry, parts, text } = rounds[index] as WireRound & { text: WireRoundText };
  const kept = findKeptSpans(rounds, index);
  const spans = [...kept, ...text.prompt];
  // This is 1, except behind a chat upstream, whose counts are of its own rendering.
  const scale = spans.reduce((sum, { tokens }) => sum + tokens, 0) / (entry.input_tokens || Infinity);
  const cachedTokens = parts.cached?.count ?? 0;
  const cachedEnd =
    text.cached_characters > 0
      ? countCharacters(kept, Infinity) + text.cached_characters
      : countCharacters(spans, cachedTokens * scale);
  const rereadEnd = parts.reread ? countCharacters(spans, (cachedTokens + parts.reread.count) * scale) : cachedEnd;

  let start = 0;
  return spans.flatMap(({ text: whole, control }) => {
    const cuts = [cachedEnd, Math.max(rereadEnd, cachedEnd)].map((end) => findCut(whole, end - start));
    start += whole.length;
    const pieces: ColouredSpan[] = [
      { text: whole.slice(0, cuts[0]), control, part: "cached" },
      { text: whole.slice(cuts[0], cuts[1]), control, part: "reread" },
      { text: whole.slice(cuts[1]), control, part: "new" },
    ];
    return pieces.filter((piece) => piece.text !== "");
  });
}

/** Never between the halves of a surrogate pair. */
const findCut = (text: string, at: number): number =>
  at <= 0 ? 0 : at + ((text.codePointAt(at - 1) ?? 0) > 0xffff ? 1 : 0);

/** The length of the first `tokens`. Inside a span it is an estimate, since a span does not say where its tokens end. */
function countCharacters(spans: readonly WireSpan[], tokens: number): number {
  let characters = 0;
  let left = Math.round(tokens);
  for (const span of spans) {
    if (left < span.tokens) return characters + Math.round((span.text.length * left) / span.tokens);
    characters += span.text.length;
    left -= span.tokens;
  }
  return characters;
}
