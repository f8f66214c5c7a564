import type { Round, RunResult } from "../../agent/events.ts";
import type { RoundDetail, Usage } from "./wire.ts";

export const usageOf = ({ usage, rounds }: RunResult): Usage => ({
  input_tokens: usage.inputTokens,
  input_tokens_details: { cached_tokens: usage.cachedTokens, cache_write_tokens: 0 },
  output_tokens: usage.outputTokens,
  output_tokens_details: { reasoning_tokens: usage.reasoningTokens },
  total_tokens: usage.inputTokens + usage.outputTokens,
  context_tokens: usage.contextTokens,
  rounds: rounds.map((round) => ({
    input_tokens: round.inputTokens,
    cached_tokens: round.cachedTokens,
    billed_cached_tokens: round.billedCachedTokens,
    output_tokens: round.outputTokens,
    reasoning_tokens: round.reasoningTokens,
    tool_output_tokens: round.toolOutputTokens,
    tool: round.tool,
    source: round.source,
  })),
});

export const detailOf = (round: Round): RoundDetail => ({
  outcome: round.outcome,
  output_split: round.split,
  repairs: [...round.repairs],
  prefill_ms: Number(round.prefillMs.toFixed(2)),
  decode_ms: Number(round.decodeMs.toFixed(2)),
});
