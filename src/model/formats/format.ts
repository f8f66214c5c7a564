import type { Channel, OutputEvent, OutputSplit } from "../../../harmony/message.ts";
import type { Piece } from "../../../harmony/tokens.ts";
import type { RoundGrammar, RoundPlan } from "../../grammar/plan.ts";
import type { Conversation, FollowUp } from "../conversation.ts";

/** Parses one round's output ids. `split` always sums to the number of ids pushed. */
export interface OutputReader {
  readonly split: OutputSplit;
  /** The round is over, whatever the engine goes on to generate. */
  readonly isDone: boolean;
  /** Where the next token would go. Undefined between two messages. */
  readonly openChannel: Channel | undefined;
  push(id: number): OutputEvent[];
  /** Closes what is open in a round that was cut short. */
  cut(): OutputEvent[];
}

/** What to add to the prompt, and how to read and to constrain what the model generates after it. */
export interface PromptSegment {
  readonly pieces: readonly Piece[];
  newReader(): OutputReader;
  /** Undefined when the pieces end inside a prefilled answer, which cannot be constrained. */
  buildGrammar(plan: RoundPlan): RoundGrammar | undefined;
  /** A constraint that the format itself needs, used if the request sets none. */
  readonly ownPlan?: RoundPlan;
}

/** Where a round's output stopped. */
export interface OutputEnd {
  readonly lastId: number;
  /** The channel of the message that the runtime interrupted, if it did. That message is still to be closed. */
  readonly interruptedIn?: Channel;
}

export interface PromptFormat {
  readonly stopIds: readonly number[];
  /** False when the model's own format has no place for tools, so that they can only be described to it. */
  readonly knowsTools: boolean;
  begin(conversation: Conversation): PromptSegment;
  resume(conversation: Conversation, followUp: FollowUp, end: OutputEnd): PromptSegment;
  /** The name by which the model knows the tool at this Harmony recipient. */
  declaredName(recipient: string): string;
  /** Boilerplate that the model writes often, for speculative drafts. None holds a stop token. */
  listPhrases(conversation: Conversation): Piece[][];
  /** For a prompt that a client rendered itself. */
  readerAfter(ids: readonly number[]): OutputReader;
}
