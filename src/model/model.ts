import type { Engine, Sampling } from "../engine/engine.ts";
import { RuntimeError } from "../errors.ts";
import type { Conversation } from "./conversation.ts";
import type { PromptFormat } from "./format.ts";
import type { Tokenizer } from "./tokenizer/tokenizer.ts";
import { Transcript } from "./transcript.ts";

export interface Model {
  readonly name: string;
  readonly engine: Engine;
  readonly tokenizer: Tokenizer;
  readonly format: PromptFormat;
  /** Used for whatever a request leaves out. */
  readonly sampling: Sampling;
}

const contextOverflow = (promptTokens: string | number, contextTokens: number): RuntimeError =>
  new RuntimeError({
    code: "context_length_exceeded",
    param: "input",
    problem: `The prompt has ${promptTokens} tokens; the context holds ${contextTokens}, the answer included.`,
    remedy: "Shorten the input, or raise --context if the model allows more.",
  });

/** Renders the first prompt of a run, and refuses one that leaves no room to answer. */
export async function openTranscript(
  model: Model,
  conversation: Conversation,
  nowMs: () => number,
): Promise<Transcript> {
  const { engine, format, tokenizer } = model;
  // Text that could not fit even as the longest tokens is not worth the seconds that encoding it would take.
  const userCharacters = conversation.turns.reduce(
    (sum, turn) => sum + (turn.kind === "user" ? turn.text.length : 0),
    0,
  );
  const fewestTokens = Math.floor(userCharacters / tokenizer.longestTokenBytes);
  if (fewestTokens >= engine.contextTokens) throw contextOverflow(`at least ${fewestTokens}`, engine.contextTokens);

  const opening = await format.begin(conversation);
  if (opening.ids.length >= engine.contextTokens) throw contextOverflow(opening.ids.length, engine.contextTokens);
  return new Transcript(model, conversation, opening, nowMs);
}
