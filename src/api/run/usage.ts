/** A run's usage as the Responses API and the log give it. The other APIs rename these figures. */
import type { RoundRecord, RunResult } from "../../agent/events.ts";
import { countOrNull } from "../../usage/counts.ts";
import { totalCost } from "../../usage/money.ts";

/** A count is null if the engine did not report it and it cannot be computed. Only remote engines cause that. */
export interface UsageRound<Unknown = null> {
  input_tokens: number | Unknown;
  cached_tokens: number | Unknown;
  billed_cached_tokens: number | Unknown;
  output_tokens: number | Unknown;
  reasoning_tokens: number | Unknown;
  tool_output_tokens: number;
  tool: string | null;
  source: string;
  /** For a chat upstream: the runtime's own counts of the prompt and output, which may differ from the bill. */
  own_input_tokens?: number;
  own_output_tokens?: number;
  /** Whole picodollars. Null if the model has no price, or the counts are unknown. */
  cost_pico_usd: string | null;
  /** Which answer it belongs to, in a run that gives several. */
  choice?: number;
  /** Only on a round that wrote a summary. */
  kind?: "compaction";
  /** Only on a round whose prompt was rendered anew. */
  prompt_change?: "truncated" | "compacted";
}

/** The two details objects hold numbers only, since clients validate them so. */
export interface Usage<Unknown = null> {
  input_tokens: number;
  input_tokens_details: { cached_tokens: number; cache_write_tokens: number };
  output_tokens: number;
  output_tokens_details: { reasoning_tokens: number };
  total_tokens: number;
  context_tokens: number;
  cost_pico_usd: string | null;
  rounds: UsageRound<Unknown>[];
}

/** Diagnostics of a round that do not affect its bill. */
export interface RoundDetail<Unknown = null> {
  outcome: string;
  output_split: { analysis: number; commentary: number; final: number; framing: number } | Unknown;
  repairs: string[];
  prefill_ms: number;
  decode_ms: number;
  /** How long the built-in tool that it called took. */
  tool_ms: number | null;
}

const toWireCost = (rounds: readonly RoundRecord[]): string | null =>
  totalCost(rounds.map(({ costPicoUsd }) => costPicoUsd))?.toString() ?? null;

/** An attempt that was lost and then sent again is not billed, so it does not leave the run's cost unknown. */
const withoutLostAttempts = (rounds: readonly RoundRecord[]): RoundRecord[] =>
  rounds.filter(
    ({ outcome, costPicoUsd }, at) => outcome !== "failed" || costPicoUsd !== null || at === rounds.length - 1,
  );

export const toWireUsage = ({ usage, rounds }: RunResult): Usage => ({
  input_tokens: usage.inputTokens,
  input_tokens_details: { cached_tokens: usage.cachedTokens, cache_write_tokens: 0 },
  output_tokens: usage.outputTokens,
  output_tokens_details: { reasoning_tokens: usage.reasoningTokens },
  total_tokens: usage.inputTokens + usage.outputTokens,
  context_tokens: usage.contextTokens,
  cost_pico_usd: toWireCost(withoutLostAttempts(rounds)),
  rounds: rounds.map((round) => ({
    input_tokens: countOrNull(round, round.inputTokens),
    cached_tokens: round.cachedTokens,
    billed_cached_tokens: countOrNull(round, round.billedCachedTokens),
    output_tokens: countOrNull(round, round.outputTokens),
    reasoning_tokens: round.reasoningTokens,
    tool_output_tokens: round.toolOutputTokens,
    tool: round.tool,
    source: round.source,
    ...(round.own && { own_input_tokens: round.own.inputTokens, own_output_tokens: round.own.outputTokens }),
    cost_pico_usd: toWireCost([round]),
    ...(round.choice !== undefined && { choice: round.choice }),
    ...(round.isCompaction && { kind: "compaction" as const }),
    ...(round.promptChange !== undefined && { prompt_change: round.promptChange }),
  })),
});

export const toRoundDetail = (round: RoundRecord): RoundDetail => ({
  outcome: round.outcome,
  output_split: round.split,
  repairs: [...round.repairs],
  prefill_ms: Number(round.prefillMs.toFixed(2)),
  decode_ms: Number(round.decodeMs.toFixed(2)),
  tool_ms: round.toolMs === null ? null : Number(round.toolMs.toFixed(2)),
});

export interface WireCuts {
  tool_results: number;
  reasoning: number;
  messages: number;
}

export const toWireCuts = ({ cuts }: RunResult): WireCuts | null =>
  cuts === undefined ? null : { tool_results: cuts.toolResults, reasoning: cuts.reasoning, messages: cuts.messages };
