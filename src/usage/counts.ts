import type { OutputSplit } from "../../harmony/message.ts";

/** Whose cached tokens are billed as cached: the first round's only, or every round's. */
export const CACHE_RULES = ["first-round", "all-rounds"] as const;
export type CacheRule = (typeof CACHE_RULES)[number];

/** Where a round's counts come from: token ids, a provider's figures, our count of its text, or nowhere. */
export const SOURCES = ["engine", "upstream", "retokenized", "unknown"] as const;
export type CountSource = (typeof SOURCES)[number];

/** One round's token counts. With an unknown source they are zeros, which add nothing to a sum. */
export interface RoundCounts {
  readonly source: CountSource;
  readonly inputTokens: number;
  /** Null if not reported. The whole prompt is then billed as uncached. */
  readonly cachedTokens: number | null;
  readonly outputTokens: number;
  /** Null if a provider does not say. The whole output is then billed at the output rate. */
  readonly reasoningTokens: number | null;
  /** What the runtime appended to the prompt just before this round. */
  readonly toolOutputTokens: number;
  /** Output tokens by channel. Null unless they were counted from token ids. */
  readonly split: Readonly<OutputSplit> | null;
  /** Our own count of a chat upstream's prompt and text, whichever count is billed. */
  readonly own?: Pick<RoundCounts, "inputTokens" | "outputTokens">;
  /** The part of the prompt that a provider says it wrote to its cache. */
  readonly cacheWriteTokens?: number;
  /** What a provider says that the round cost. */
  readonly upstreamCostPicoUsd?: bigint;
  readonly origin?: UpstreamOrigin;
}

/** How a provider names a request, and what it says served it. */
export interface UpstreamOrigin {
  readonly id?: string;
  readonly model?: string;
  readonly serviceTier?: string;
}

export interface RoundUsage extends RoundCounts {
  readonly billedCachedTokens: number;
  /** The round's prompt and output, even if another choice was billed for the prompt. */
  readonly contextTokens: number;
}

/** A billed count as it is shown and recorded: null, rather than zero, if it is unknown. */
export const countOrNull = ({ source }: Pick<RoundCounts, "source">, count: number): number | null =>
  source === "unknown" ? null : count;

export const countedFromIds = (
  split: OutputSplit,
): Pick<RoundCounts, "source" | "outputTokens" | "reasoningTokens" | "split"> => ({
  source: "engine",
  outputTokens: split.analysis + split.commentary + split.final + split.framing,
  reasoningTokens: split.analysis,
  split: { ...split },
});

export interface RunUsage {
  readonly inputTokens: number;
  readonly cachedTokens: number;
  readonly outputTokens: number;
  readonly reasoningTokens: number;
  /** How much of the context the last generation filled. */
  readonly contextTokens: number;
}

/** `repeat`: an earlier choice has already been billed for this round's prompt. */
export type RoundPlace = "first" | "later" | "repeat";

export const billedCachedTokens = (cachedTokens: number | null, isFirst: boolean, rule: CacheRule): number =>
  isFirst || rule === "all-rounds" ? (cachedTokens ?? 0) : 0;

export function roundUsage(counts: RoundCounts, place: RoundPlace, rule: CacheRule): RoundUsage {
  const billed = place === "repeat" ? { ...counts, inputTokens: 0, cachedTokens: 0 } : counts;
  return {
    ...billed,
    billedCachedTokens: billedCachedTokens(billed.cachedTokens, place === "first", rule),
    contextTokens: counts.inputTokens + counts.outputTokens,
  };
}

export function runUsage(rounds: readonly RoundUsage[]): RunUsage {
  const sum = (pick: (round: RoundUsage) => number): number => rounds.reduce((total, round) => total + pick(round), 0);
  return {
    inputTokens: sum((round) => round.inputTokens),
    cachedTokens: sum((round) => round.billedCachedTokens),
    outputTokens: sum((round) => round.outputTokens),
    reasoningTokens: sum((round) => round.reasoningTokens ?? 0),
    contextTokens:
      rounds.findLast(({ source, contextTokens }) => source !== "engine" || contextTokens > 0)?.contextTokens ?? 0,
  };
}
