import type { Channel } from "../../harmony/message.ts";
import type { Damage } from "../../harmony/output.ts";
import type { ToolResult } from "../../tools/tool.ts";
import type { Problem } from "../errors.ts";
import type { Callee } from "../model/conversation.ts";
import type { ScoredText } from "../model/logprobs.ts";
import type { CacheRule, RunUsage } from "../usage/counts.ts";
import type { RoundFacts } from "../usage/round-entry.ts";
import type { Citation } from "./citations.ts";
import type { ForcingCause } from "./forced-answer.ts";

/** A mistake of the model's that the runtime mended or told it about, or why it had to steer a round. */
export type Repair =
  | Damage
  | "misnamed_tool"
  | "unknown_tool"
  | "invalid_arguments"
  | "missing_answer"
  | "repetition_warning"
  | ForcingCause;

export type RunLimit = "outputTokens" | "context" | "rounds" | "toolCalls";
export type Limit = RunLimit | "budget" | "rate" | "filter";

export type RunEnd = (
  | { readonly reason: "answered"; readonly stopSequence?: string }
  | { readonly reason: "clientTool" | "cancelled" }
  | { readonly reason: "limit"; readonly limit: Limit }
  | { readonly reason: "failed"; readonly problem: Problem }
) & {
  /** Why the runtime opened the answer for the model, if it did. */
  readonly answerForced?: ForcingCause;
};

/** A round that has been settled. */
export interface RoundRecord extends RoundFacts {
  /** Which answer it belongs to, in a run that gives several. */
  readonly choice?: number;
  /** Null if the model has no price. */
  readonly costPicoUsd: bigint | null;
}

export interface RunResult {
  readonly end: RunEnd;
  readonly usage: RunUsage;
  readonly rounds: readonly RoundRecord[];
  readonly cacheRule: CacheRule;
}

/** Messages and calls never overlap: each starts, gets its text, and ends before the next one starts. */
export type RunEvent =
  | { readonly type: "runStart" }
  /** If the last call has had no result by now, it gets none. */
  | { readonly type: "roundStart"; readonly number: number }
  | { readonly type: "promptAdmitted"; readonly inputTokens: number; readonly cachedTokens: number | null }
  | { readonly type: "messageStart"; readonly channel: Channel }
  | { readonly type: "callStart"; readonly callee: Callee }
  | ScoredText
  | Citation
  | { readonly type: "messageEnd" | "callEnd"; readonly complete: boolean }
  /** These two concern the last call. */
  | { readonly type: "toolStart" }
  | { readonly type: "toolResult"; readonly result: ToolResult }
  /** The round is in the ledger. A round that the engine never admitted cost nothing, and has no such event. */
  | { readonly type: "roundEnd"; readonly round: RoundRecord }
  /** One of the run's answers is over, and the next begins. A run that is cancelled or fails has no more of them. */
  | { readonly type: "choiceEnd"; readonly end: RunEnd }
  | { readonly type: "runEnd"; readonly result: RunResult };
