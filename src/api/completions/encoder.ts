import type { RunEvent } from "../../agent/events.ts";
import type { Logprob, TokenScores } from "../../model/logprobs.ts";
import { type FinishReason, toFinishReason } from "../run/choice-stream.ts";
import type { TextLogprobs } from "./scored-echo.ts";

/** A chunk's choice and a whole one have the same shape. */
export interface TextChoice {
  readonly index: number;
  text: string;
  logprobs: TextLogprobs | null;
  finish_reason: FinishReason | null;
}

/** Encodes the run events of one choice as Completions chunks. `echo` is the prompt, if it is to be repeated. */
export function completionEncoder(
  index: number,
  echo: string,
  encodeScores: (event: TokenScores) => TextLogprobs,
): (event: RunEvent) => TextChoice[] {
  const empty: TextChoice = { index, text: "", logprobs: null, finish_reason: null };
  let offset = 0;
  return (event) => {
    if (event.type === "promptAdmitted") return echo === "" ? [] : [{ ...empty, text: echo }];
    if (event.type === "choiceEnd") return [{ ...empty, finish_reason: toFinishReason(event.end) }];
    if (event.type === "tokenScores") return [{ ...empty, logprobs: encodeScores(event) }];
    if (event.type !== "text") return [];
    const logprobs = event.logprobs ? toTextLogprobs(event.logprobs, offset) : null;
    offset += [...event.delta].length;
    return [{ ...empty, text: event.delta, logprobs }];
  };
}

/** Several tokens come together only when they share a character, so they share an offset too. */
const toTextLogprobs = (logprobs: readonly Logprob[], offset: number): TextLogprobs => ({
  tokens: logprobs.map(({ token }) => token),
  token_logprobs: logprobs.map(({ logprob }) => logprob),
  top_logprobs: logprobs.map((chosen) =>
    Object.fromEntries([...chosen.top, chosen].map(({ token, logprob }) => [token, logprob])),
  ),
  text_offset: logprobs.map(() => offset),
});

export function foldText(choices: TextChoice[], chunk: TextChoice): void {
  choices[chunk.index] ??= { ...chunk, text: "", logprobs: null };
  const choice = choices[chunk.index] as TextChoice;
  choice.text += chunk.text;
  choice.finish_reason = chunk.finish_reason;
  if (chunk.logprobs === null) return;
  choice.logprobs ??= { tokens: [], token_logprobs: [], top_logprobs: [], text_offset: [] };
  append(choice.logprobs.tokens, chunk.logprobs.tokens);
  append(choice.logprobs.token_logprobs, chunk.logprobs.token_logprobs);
  append(choice.logprobs.top_logprobs, chunk.logprobs.top_logprobs);
  append(choice.logprobs.text_offset, chunk.logprobs.text_offset);
}

/** A whole prompt's scores would be too many arguments for one `push`. */
function append<Item>(list: Item[], items: readonly Item[]): void {
  for (const item of items) list.push(item);
}
