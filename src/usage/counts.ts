import type { OutputSplit } from "../../harmony/output.ts";

/** Whose cached tokens are billed as cached: the first round's only, or every round's. */
export const CACHE_RULES = ["first-round", "all-rounds"] as const;
export type CacheRule = (typeof CACHE_RULES)[number];

/** What one round measured, all of it from token ids. */
export interface RoundCounts {
  readonly inputTokens: number;
  /** Null if the engine does not say. The whole prompt is then billed as uncached. */
  readonly cachedTokens: number | null;
  /** What the runtime appended to the prompt just before this round. */
  readonly toolOutputTokens: number;
  readonly split: Readonly<OutputSplit>;
}

export interface RoundUsage extends RoundCounts {
  readonly billedCachedTokens: number;
  readonly outputTokens: number;
  readonly reasoningTokens: number;
  /** Its prompt and output, whoever paid for that prompt. */
  readonly contextTokens: number;
  readonly source: "engine";
}

export interface RunUsage {
  readonly inputTokens: number;
  readonly cachedTokens: number;
  readonly outputTokens: number;
  readonly reasoningTokens: number;
  /** How much of the context the last round filled. */
  readonly contextTokens: number;
}

/** `repeat`: its prompt is one that an earlier choice has been billed for. */
export type RoundPlace = "first" | "later" | "repeat";

export const billedCachedTokens = (cachedTokens: number | null, isFirst: boolean, rule: CacheRule): number =>
  isFirst || rule === "all-rounds" ? (cachedTokens ?? 0) : 0;

export function roundUsage(counts: RoundCounts, place: RoundPlace, rule: CacheRule): RoundUsage {
  const { analysis, commentary, final, framing } = counts.split;
  const billed = place === "repeat" ? { ...counts, inputTokens: 0, cachedTokens: 0 } : counts;
  const outputTokens = analysis + commentary + final + framing;
  return {
    ...billed,
    billedCachedTokens: billedCachedTokens(billed.cachedTokens, place === "first", rule),
    outputTokens,
    contextTokens: counts.inputTokens + outputTokens,
    reasoningTokens: analysis,
    source: "engine",
  };
}

export function runUsage(rounds: readonly RoundUsage[]): RunUsage {
  const sum = (pick: (round: RoundUsage) => number): number => rounds.reduce((total, round) => total + pick(round), 0);
  return {
    inputTokens: sum((round) => round.inputTokens),
    cachedTokens: sum((round) => round.billedCachedTokens),
    outputTokens: sum((round) => round.outputTokens),
    reasoningTokens: sum((round) => round.reasoningTokens),
    contextTokens: rounds.at(-1)?.contextTokens ?? 0,
  };
}
