import { emptySplit } from "../../harmony/message.ts";
import type { EntryContent } from "../store/entry.ts";
import { type CallRates, computeCharge, type Price } from "./cost.ts";
import { type CacheRule, countedFromIds, countOrNull, type RoundCounts, type RoundUsage } from "./counts.ts";
import { computeSpending } from "./spending.ts";

export interface RunLabel {
  /** The run's id, as its client sees it. */
  readonly id: string;
  readonly api: string;
  readonly key: string | null;
  readonly endUser?: string;
  readonly project?: string;
  /** The request's metadata, as far as the operator lists its keys. */
  readonly tags?: Readonly<Record<string, string>>;
}

export interface RoundPrices {
  readonly billed: Price | undefined;
  /** For budgets: the billed price, or else what the provider's costs so far suggest. */
  readonly expected: Price | undefined;
  readonly callRates?: CallRates;
}

export interface RoundPurpose {
  /** The round writes a summary of the history. */
  readonly isCompaction?: boolean;
  /** Why its prompt was rendered anew, and not appended to the round before. */
  readonly promptChange?: "truncated" | "compacted";
}

/** The fields of a round that are known when it is opened. */
export interface RoundHeading extends RoundPurpose {
  readonly run: RunLabel;
  /** Counts from 1, across all of a run's choices. */
  readonly round: number;
  readonly choice: number | undefined;
  readonly model: string;
  readonly cacheRule: CacheRule;
  /** Recorded instead of zeros if the process dies before the round has any counts. */
  readonly countsIfLost?: RoundCounts;
}

/** A round's result, or its progress so far. */
export interface RoundFacts extends RoundUsage {
  readonly outcome: EntryContent["outcome"];
  /** The recipient of the call that the round ended in, if the call was passed on. */
  readonly tool: string | null;
  /** 1 if that is a built-in tool, and it was started. */
  readonly toolCalls: 0 | 1;
  readonly toolMs: number | null;
  readonly repairs: readonly string[];
  /** From admission to the first token, and from there to the last. */
  readonly prefillMs: number;
  readonly decodeMs: number;
}

export const EMPTY_ROUND: RoundFacts = {
  ...countedFromIds(emptySplit()),
  ...{ inputTokens: 0, cachedTokens: 0, billedCachedTokens: 0, toolOutputTokens: 0, contextTokens: 0 },
  ...{ outcome: "interrupted", tool: null, toolCalls: 0, toolMs: null, repairs: [], prefillMs: 0, decodeMs: 0 },
};

/** Builds a round's ledger entry. `given` is undefined until the engine has admitted the round. */
export function buildEntry(
  { run, round, choice, model, cacheRule, countsIfLost, isCompaction, promptChange }: RoundHeading,
  given: RoundFacts | undefined,
  prices: RoundPrices,
  times: Pick<EntryContent, "started_at" | "ended_at">,
): EntryContent {
  const facts = given ?? { ...EMPTY_ROUND, ...(round > 0 && countsIfLost) };
  const { toolMs, split } = facts;
  const counted = {
    version: 3 as const,
    kind: isCompaction ? ("compaction" as const) : ("generation" as const),
    prompt_change: promptChange ?? null,
    reason: null,
    run_id: run.id,
    round,
    choice: choice ?? null,
    key: run.key,
    end_user: run.endUser ?? null,
    project: run.project ?? null,
    tags: run.tags ?? null,
    model,
    api: run.api,
    started_at: times.started_at,
    ended_at: times.ended_at,
    prefill_ms: Math.round(facts.prefillMs),
    decode_ms: Math.round(facts.decodeMs),
    outcome: facts.outcome,
    source: facts.source,
    input_tokens: countOrNull(facts, facts.inputTokens),
    cached_tokens: facts.cachedTokens,
    billed_cached_tokens: countOrNull(facts, facts.billedCachedTokens),
    output_tokens: countOrNull(facts, facts.outputTokens),
    analysis_tokens: split?.analysis ?? null,
    commentary_tokens: split?.commentary ?? null,
    final_tokens: split?.final ?? null,
    framing_tokens: split?.framing ?? null,
    reasoning_tokens: facts.reasoningTokens,
    tool_output_tokens: facts.toolOutputTokens,
    context_tokens: countOrNull(facts, facts.contextTokens),
    own_input_tokens: facts.own?.inputTokens ?? null,
    own_output_tokens: facts.own?.outputTokens ?? null,
    tool: facts.tool,
    tool_calls: facts.toolCalls,
    tool_ms: toolMs === null ? null : Math.round(toolMs),
    repairs: [...facts.repairs],
    cache_rule: cacheRule,
    upstream_id: facts.origin?.id ?? null,
    upstream_model: facts.origin?.model ?? null,
    service_tier: facts.origin?.serviceTier ?? null,
    upstream_cost_pico_usd: facts.upstreamCostPicoUsd?.toString() ?? null,
    cache_write_tokens: facts.cacheWriteTokens ?? null,
  };
  const charged = Object.assign(counted, computeCharge(counted, prices.billed, prices.callRates));
  return Object.assign(charged, computeSpending(charged, prices.expected));
}
