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

/** Uses the Responses API's field names, since the other APIs have none for most of these endings. */
export function endingFields(end: RunEnd): { incomplete_details?: { reason: string }; answer_forced?: ForcingCause } {
  return {
    ...(end.reason === "limit" && { incomplete_details: { reason: INCOMPLETE_REASONS[end.limit] } }),
    ...(end.answerForced !== undefined && { answer_forced: end.answerForced }),
  };
}

/** The error to report, if any. If a run is cancelled while its client still listens, the cause is a shutdown. */
export function findFailure(end: RunEnd): Problem | undefined {
  if (end.reason === "cancelled") return SHUTDOWN;
  return end.reason === "failed" ? end.problem : undefined;
}
