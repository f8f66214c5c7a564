import type { OutputEvent, OutputSplit } from "../../harmony/output.ts";
import type { Piece } from "../../harmony/tokens.ts";
import type { Conversation, FollowUp } from "./conversation.ts";
import type { RoundGrammar, RoundPlan } from "./grammar/plan.ts";

/** Reads one round's ids. `split` always sums to the number pushed. */
export interface OutputReader {
  readonly split: OutputSplit;
  /** The round is over, whatever the engine goes on to generate. */
  readonly isDone: boolean;
  push(id: number): OutputEvent[];
  /** Closes what is open in a round that was cut short. */
  cut(): OutputEvent[];
}

/** What to add to the prompt, and how to read and to constrain what the model generates after it. */
export interface Opening {
  readonly pieces: readonly Piece[];
  newReader(): OutputReader;
  /** Undefined when the pieces end inside the answer, where there is nothing left to choose. */
  grammarOf(plan: RoundPlan): RoundGrammar | undefined;
}

export interface PromptFormat {
  readonly stopIds: readonly number[];
  /** False when the model's own format has no place for tools, so that they can only be described to it. */
  readonly knowsTools: boolean;
  begin(conversation: Conversation): Opening;
  /** `lastId` is the last id that the model generated. */
  resume(conversation: Conversation, followUp: FollowUp, lastId: number): Opening;
  /** What the model writes again and again between its own words. None holds a stop token. */
  phrasesOf(conversation: Conversation): Piece[][];
  /** For a prompt that a client rendered itself. */
  readerAfter(ids: readonly number[]): OutputReader;
}
