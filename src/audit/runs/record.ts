/** The text of a stored run's rounds, and the list that it is stored as. */
import type { Channel } from "../../../harmony/message.ts";
import type { OutputSpan, Span } from "../../model/round-text.ts";

/** What a round said and did, without the format's tokens. */
export type RoundMessage =
  | { readonly type: Channel; readonly text: string }
  | { readonly type: "call"; readonly name: string; readonly text: string }
  | { readonly type: "result"; readonly text: string; readonly failed: boolean };

export interface RecordedRound {
  readonly round: number;
  readonly messages: readonly RoundMessage[];
  /** The prompt begins with this many spans of the prompt and output of the round before. `prompt` has the rest. */
  readonly keptSpans: number;
  readonly prompt: readonly Span[];
  /** How many UTF-16 units at the start of `prompt` were cached. */
  readonly cachedCharacters: number;
  readonly output: readonly OutputSpan[];
  /** False behind a chat upstream, where the spans are our rendering and our counts. */
  readonly isExact: boolean;
}

/** Each round's prompt comes first and in pieces, so that runs which share a history begin with the same elements. */
export type RecordElement = { readonly spans: readonly Span[] } | Omit<RecordedRound, "prompt">;

const SPANS_PER_ELEMENT: number = 16;

export function toRecordElements({ prompt, ...rest }: RecordedRound): RecordElement[] {
  const pieces = Array.from({ length: Math.ceil(prompt.length / SPANS_PER_ELEMENT) }, (_, index) => ({
    spans: prompt.slice(index * SPANS_PER_ELEMENT, (index + 1) * SPANS_PER_ELEMENT),
  }));
  return [...pieces, rest];
}

export function parseRecord(elements: readonly RecordElement[]): RecordedRound[] {
  const rounds: RecordedRound[] = [];
  let prompt: Span[] = [];
  for (const element of elements) {
    if ("spans" in element) {
      prompt.push(...element.spans);
      continue;
    }
    rounds.push({ ...element, prompt });
    prompt = [];
  }
  return rounds;
}
