/** A run's usage as the Responses API and the log give it. The other APIs rename these figures. */
import type { Round, RunResult } from "../agent/events.ts";
import { totalCost } from "../usage/money.ts";

export interface UsageRound {
  input_tokens: number;
  /** Null if the engine did not say. */
  cached_tokens: number | null;
  billed_cached_tokens: number;
  output_tokens: number;
  reasoning_tokens: number;
  tool_output_tokens: number;
  tool: string | null;
  source: string;
  /** Whole picodollars. Null if the model has no price. */
  cost_pico_usd: string | null;
  /** Which answer it belongs to, in a run that gives several. */
  choice?: number;
}

/** The two details objects hold numbers only, since clients validate them so. */
export interface Usage {
  input_tokens: number;
  input_tokens_details: { cached_tokens: number; cache_write_tokens: number };
  output_tokens: number;
  output_tokens_details: { reasoning_tokens: number };
  total_tokens: number;
  context_tokens: number;
  cost_pico_usd: string | null;
  rounds: UsageRound[];
}

/** What is known of a round besides its bill. */
export interface RoundDetail {
  outcome: string;
  output_split: { analysis: number; commentary: number; final: number; framing: number };
  repairs: string[];
  prefill_ms: number;
  decode_ms: number;
  /** How long the built-in tool that it called took. */
  tool_ms: number | null;
}

const costOf = (rounds: readonly Round[]): string | null =>
  totalCost(rounds.map(({ costPicoUsd }) => costPicoUsd))?.toString() ?? null;

export const usageOf = ({ usage, rounds }: RunResult): Usage => ({
  input_tokens: usage.inputTokens,
  input_tokens_details: { cached_tokens: usage.cachedTokens, cache_write_tokens: 0 },
  output_tokens: usage.outputTokens,
  output_tokens_details: { reasoning_tokens: usage.reasoningTokens },
  total_tokens: usage.inputTokens + usage.outputTokens,
  context_tokens: usage.contextTokens,
  cost_pico_usd: costOf(rounds),
  rounds: rounds.map((round) => ({
    input_tokens: round.inputTokens,
    cached_tokens: round.cachedTokens,
    billed_cached_tokens: round.billedCachedTokens,
    output_tokens: round.outputTokens,
    reasoning_tokens: round.reasoningTokens,
    tool_output_tokens: round.toolOutputTokens,
    tool: round.tool,
    source: round.source,
    cost_pico_usd: costOf([round]),
    ...(round.choice !== undefined && { choice: round.choice }),
  })),
});

export const detailOf = (round: Round): RoundDetail => ({
  outcome: round.outcome,
  output_split: round.split,
  repairs: [...round.repairs],
  prefill_ms: Number(round.prefillMs.toFixed(2)),
  decode_ms: Number(round.decodeMs.toFixed(2)),
  tool_ms: round.toolMs === null ? null : Number(round.toolMs.toFixed(2)),
});
