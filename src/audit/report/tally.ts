/** What a round's tokens and money went to. docs/report.md has these definitions. */
import type { Entry } from "../../store/entry.ts";
import type { Totals } from "../../store/ledger-reader.ts";
import { bucketRate, countByBucket } from "../../usage/cost.ts";
import type { FlaggedTotals } from "../../usage/inexact.ts";
import { addTotals, entryTotals, ZERO_TOTALS } from "../../usage/totals.ts";

/** A number of tokens or calls, and the cost of those that have a price. */
export interface Amount {
  readonly count: number;
  readonly unpriced: number;
  /** Those in rounds that their provider priced as a whole. Their cost is in the part `provider`. */
  readonly unsplit?: number;
  /** Null if `count` is above zero and none has a rate. */
  readonly pico_usd: bigint | null;
}

/** The parts' costs add up to the rounds' costs exactly. `provider` counts the rounds that have a cost and no rates. */
export const PARTS = ["new_input", "reread", "reasoning", "other_output", "tool_calls", "provider"] as const;
export type Part = (typeof PARTS)[number];

export interface Tally {
  readonly totals: FlaggedTotals;
  readonly parts: Readonly<Record<Part, Amount>>;
  /** The discount (input rate less cached rate) on cached tokens that were billed as cached, or as input. */
  readonly cache: Readonly<Record<"saved" | "billed_as_input", Amount>>;
}

const NONE: Amount = { count: 0, unpriced: 0, pico_usd: 0n };

export const EMPTY: Tally = {
  totals: ZERO_TOTALS,
  parts: { new_input: NONE, reread: NONE, reasoning: NONE, other_output: NONE, tool_calls: NONE, provider: NONE },
  cache: { saved: NONE, billed_as_input: NONE },
};

function atRate(count: number, rate: bigint | null): Amount {
  if (count === 0) return NONE;
  return rate === null
    ? { count, unpriced: count, pico_usd: null }
    : { count, unpriced: 0, pico_usd: BigInt(count) * rate };
}

const inProviderCost = (count: number): Amount =>
  count === 0 ? NONE : { count, unpriced: 0, unsplit: count, pico_usd: null };

function addAmounts(a: Amount, b: Amount): Amount {
  if (a.count === 0) return b;
  if (b.count === 0) return a;
  const pico_usd = a.pico_usd === null ? b.pico_usd : a.pico_usd + (b.pico_usd ?? 0n);
  const unsplit = (a.unsplit ?? 0) + (b.unsplit ?? 0) || undefined;
  return { count: a.count + b.count, unpriced: a.unpriced + b.unpriced, unsplit, pico_usd };
}

/** A choice's first round re-reads nothing, and nor does the one that starts again from a summary. */
export function rereadTokens({ round, choice, kind, prompt_change, input_tokens, tool_output_tokens }: Entry): number {
  // Round numbers run across all choices, and a choice's first round has no tool output.
  const opensChoice = round === 1 || (choice !== null && tool_output_tokens === 0);
  const followsSummary = prompt_change === "compacted" && kind !== "compaction";
  return opensChoice || followsSummary ? 0 : Math.max((input_tokens ?? 0) - (tool_output_tokens ?? 0), 0);
}

export function tallyEntry(entry: Entry): Tally {
  if (entry.kind === "adjustment") return { ...EMPTY, totals: entryTotals(entry) };
  const providerCost = entry.input_rate_pico_usd === null ? entry.cost_pico_usd : null;
  const priced = providerCost === null ? atRate : inProviderCost;
  const { input, cached, cache_write: written, output, reasoning, tool } = countByBucket(entry);
  const [inputRate, cachedRate] = [bucketRate(entry, "input"), bucketRate(entry, "cached")];
  const discount = inputRate === null || cachedRate === null ? null : inputRate - cachedRate;
  const toolCost = BigInt(tool) * (bucketRate(entry, "tool") ?? 0n);
  // The cache holds the start of a prompt, and that is where the re-read part lies. Cache writes come next.
  const reread = rereadTokens(entry);
  const rereadCached = Math.min(reread, cached);
  const rereadWritten = Math.min(reread - rereadCached, written);
  const rereadFresh = reread - rereadCached - rereadWritten;
  const prompt = (freshTokens: number, cachedTokens: number, writtenTokens: number): Amount =>
    addAmounts(
      addAmounts(priced(freshTokens, inputRate), priced(cachedTokens, cachedRate)),
      priced(writtenTokens, bucketRate(entry, "cache_write")),
    );
  return {
    totals: entryTotals(entry),
    parts: {
      new_input: prompt(input - rereadFresh, cached - rereadCached, written - rereadWritten),
      reread: prompt(rereadFresh, rereadCached, rereadWritten),
      reasoning: priced(reasoning, bucketRate(entry, "reasoning")),
      other_output: priced(output, bucketRate(entry, "output")),
      tool_calls: atRate(tool, bucketRate(entry, "tool")),
      provider: providerCost === null ? NONE : atRate(1, BigInt(providerCost) - toolCost),
    },
    cache: { saved: priced(cached, discount), billed_as_input: priced((entry.cached_tokens ?? 0) - cached, discount) },
  };
}

export const addTallies = (a: Tally, b: Tally): Tally => ({
  totals: addTotals(a.totals, b.totals),
  parts: {
    new_input: addAmounts(a.parts.new_input, b.parts.new_input),
    reread: addAmounts(a.parts.reread, b.parts.reread),
    reasoning: addAmounts(a.parts.reasoning, b.parts.reasoning),
    other_output: addAmounts(a.parts.other_output, b.parts.other_output),
    tool_calls: addAmounts(a.parts.tool_calls, b.parts.tool_calls),
    provider: addAmounts(a.parts.provider, b.parts.provider),
  },
  cache: {
    saved: addAmounts(a.cache.saved, b.cache.saved),
    billed_as_input: addAmounts(a.cache.billed_as_input, b.cache.billed_as_input),
  },
});

export const sumTokens = (totals: Totals): number => totals.input_tokens + totals.output_tokens;

/** The cost of the rounds alone. Charts and shares show this, since a credit has no length. */
export const roundsCost = ({ cost_pico_usd, adjustments }: Totals): bigint =>
  cost_pico_usd - (adjustments?.pico_usd ?? 0n);

/** Ties in cost, as between unpriced rounds, are broken by tokens. */
export const dearestFirst = (a: Totals, b: Totals): number =>
  Number(b.cost_pico_usd - a.cost_pico_usd) || sumTokens(b) - sumTokens(a);
