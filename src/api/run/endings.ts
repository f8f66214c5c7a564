/** How a run ended, in the fields that all APIs share. */
import type { Limit, RunEnd } from "../../agent/events.ts";
import type { ForcingCause } from "../../agent/forced-answer.ts";
import type { Problem } from "../../errors.ts";
import { SHUTDOWN } from "./run-queue.ts";

const INCOMPLETE_REASONS: Readonly<Record<Limit, string>> = {
  outputTokens: "max_output_tokens",
  context: "context_length_exceeded",
  rounds: "max_rounds",
  toolCalls: "max_tool_calls",
  budget: "budget_exceeded",
  rate: "rate_limit_exceeded",
  filter: "content_filter",
};

/** As the Responses API names them. The other APIs have no words of their own for most. */
export function endingFields(end: RunEnd): { incomplete_details?: { reason: string }; answer_forced?: ForcingCause } {
  return {
    ...(end.reason === "limit" && { incomplete_details: { reason: INCOMPLETE_REASONS[end.limit] } }),
    ...(end.answerForced !== undefined && { answer_forced: end.answerForced }),
  };
}

/** Why a run has no proper end to report. A client that is still there was cancelled only by a shutdown. */
export function findFailure(end: RunEnd): Problem | undefined {
  if (end.reason === "cancelled") return SHUTDOWN;
  return end.reason === "failed" ? end.problem : undefined;
}
