import type { Channel, Damage } from "../../harmony/message.ts";
import type { ToolResult } from "../../tools/tool.ts";
import type { PromptProgress } from "../engine/engine.ts";
import type { Problem } from "../errors.ts";
import type { KeptTurn } from "../model/context/steps.ts";
import type { Callee, Cuts } from "../model/conversation.ts";
import type { ScoredText, TokenScores } from "../model/logprobs.ts";
import type { RoundText } from "../model/round-text.ts";
import type { EntryContent } from "../store/entry.ts";
import type { CacheRule, RunUsage } from "../usage/counts.ts";
import type { RoundFacts, RoundPurpose } from "../usage/round-entry.ts";
import type { Citation } from "./citations.ts";
import type { ForcingCause } from "./forced-answer.ts";

/** A model mistake that the runtime repaired or reported to the model, or the reason why it steered a round. */
export type Repair =
  | Damage
  | "misnamed_tool"
  | "unknown_tool"
  | "invalid_arguments"
  | "rejected_output"
  | "missing_answer"
  | "summary_cut"
  | "repetition_warning"
  | ForcingCause;

export type RunLimit = "outputTokens" | "context" | "rounds" | "toolCalls";
export type Limit = RunLimit | "budget" | "rate" | "filter";

export type RunEnd = (
  | { readonly reason: "answered"; readonly stopSequence?: string }
  | { readonly reason: "clientTool" | "compacted" | "cancelled" }
  | { readonly reason: "limit"; readonly limit: Limit }
  | { readonly reason: "failed"; readonly problem: Problem }
) & {
  /** Why the runtime forced the final answer, if it did. */
  readonly answerForced?: ForcingCause;
};

/** A round that has been settled. */
export interface RoundRecord extends RoundFacts, RoundPurpose {
  /** Which answer it belongs to, in a run that gives several. */
  readonly choice?: number;
  /** Null if the model has no price. */
  readonly costPicoUsd: bigint | null;
  /** Set once it is on disk, so it stays undefined if that write fails. */
  entry?: EntryContent;
}

export interface RunResult {
  readonly end: RunEnd;
  readonly usage: RunUsage;
  readonly rounds: readonly RoundRecord[];
  readonly cacheRule: CacheRule;
  /** What the latest truncated prompt left out. */
  readonly cuts?: Cuts;
  /** The signed receipt, which `startRun` adds before an API encodes the result. */
  readonly receipt?: string;
}

/** Messages and calls never overlap: each starts, gets its text, and ends before the next one starts. */
export type RunEvent =
  /** `unenforced`: the keywords of a response format that is not strict, which cannot be enforced. */
  | { readonly type: "runStart"; readonly unenforced?: readonly string[] }
  /** If the previous call has had no result by now, it gets none. */
  | { readonly type: "roundStart"; readonly number: number }
  | { readonly type: "promptAdmitted"; readonly inputTokens: number; readonly cachedTokens: number | null }
  | PromptProgress
  | TokenScores
  | { readonly type: "messageStart"; readonly channel: Channel }
  | { readonly type: "callStart"; readonly callee: Callee }
  | ScoredText
  | Citation
  | { readonly type: "messageEnd" | "callEnd"; readonly complete: boolean }
  /** `toolStart` and `toolResult` refer to the latest call. */
  | { readonly type: "toolStart" }
  | { readonly type: "toolResult"; readonly result: ToolResult }
  /** The round is in the ledger. A round that the engine never admitted cost nothing, and has no such event. */
  | {
      readonly type: "roundEnd";
      readonly round: RoundRecord;
      /** Must have resolved before the next event is read. */
      readText(): Promise<RoundText>;
    }
  /** From here on, `turns` stand for all that came before. They include the summary. Its rounds emit no messages. */
  | { readonly type: "compacted"; readonly summary: string; readonly turns: readonly KeptTurn[] }
  /** One choice has finished. Not emitted for a choice that is cancelled or fails, which ends the run. */
  | { readonly type: "choiceEnd"; readonly end: RunEnd }
  | { readonly type: "runEnd"; readonly result: RunResult };
