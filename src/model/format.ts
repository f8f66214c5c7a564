import type { OutputEvent, OutputSplit } from "../../harmony/output.ts";
import type { Conversation, FollowUp } from "./conversation.ts";

/** Reads one round's ids. `split` always sums to the number pushed. */
export interface OutputReader {
  readonly split: OutputSplit;
  /** The round is over, whatever the engine goes on to generate. */
  readonly isDone: boolean;
  push(id: number): OutputEvent[];
  /** Closes what is open in a round that was cut short. */
  cut(): OutputEvent[];
}

/** Ids to add to the prompt, and the reader for what the model generates after them. */
export interface Opening {
  readonly ids: readonly number[];
  readonly reader: OutputReader;
}

export interface PromptFormat {
  readonly stopIds: readonly number[];
  /** False when the model's own format has no place for tools, so that they can only be described to it. */
  readonly knowsTools: boolean;
  begin(conversation: Conversation): Promise<Opening>;
  /** `lastId` is the last id that the model generated. */
  resume(conversation: Conversation, followUp: FollowUp, lastId: number): Promise<Opening>;
}
