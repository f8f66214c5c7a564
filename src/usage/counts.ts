import type { OutputSplit } from "../../harmony/output.ts";

/** Whose cached tokens are billed as cached: the first round's only, or every round's. */
export const CACHE_RULES = ["first-round", "all-rounds"] as const;
export type CacheRule = (typeof CACHE_RULES)[number];

/** What one round measured, all of it from token ids. */
export interface RoundCounts {
  readonly inputTokens: number;
  readonly cachedTokens: number;
  /** What the runtime appended to the prompt just before this round. */
  readonly toolOutputTokens: number;
  readonly split: Readonly<OutputSplit>;
}

export interface RoundUsage extends RoundCounts {
  readonly billedCachedTokens: number;
  readonly outputTokens: number;
  readonly reasoningTokens: number;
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

export function roundUsage(counts: RoundCounts, roundIndex: number, rule: CacheRule): RoundUsage {
  const { analysis, commentary, final, framing } = counts.split;
  return {
    ...counts,
    billedCachedTokens: roundIndex === 0 || rule === "all-rounds" ? counts.cachedTokens : 0,
    outputTokens: analysis + commentary + final + framing,
    reasoningTokens: analysis,
    source: "engine",
  };
}

export function runUsage(rounds: readonly RoundUsage[]): RunUsage {
  const sum = (pick: (round: RoundUsage) => number): number => rounds.reduce((total, round) => total + pick(round), 0);
  const last = rounds.at(-1);
  return {
    inputTokens: sum((round) => round.inputTokens),
    cachedTokens: sum((round) => round.billedCachedTokens),
    outputTokens: sum((round) => round.outputTokens),
    reasoningTokens: sum((round) => round.reasoningTokens),
    contextTokens: last === undefined ? 0 : last.inputTokens + last.outputTokens,
  };
}
