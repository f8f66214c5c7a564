import type { Engine, Sampling } from "../engine/engine.ts";
import type { Conversation } from "./conversation.ts";
import type { PromptFormat } from "./format.ts";
import { contextOverflow } from "./tokenizer/bounded.ts";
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

/** Renders the first prompt of a run, and refuses one that leaves no room to answer. */
export async function openTranscript(
  model: Model,
  conversation: Conversation,
  nowMs: () => number,
): Promise<Transcript> {
  const { engine, format } = model;
  const opening = await format.begin(conversation);
  if (opening.ids.length >= engine.contextTokens) throw contextOverflow(opening.ids.length, engine.contextTokens);
  return new Transcript(model, conversation, opening, nowMs);
}
