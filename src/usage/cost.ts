import type { EntryContent } from "../store/entry.ts";

/** Each token lands in exactly one bucket, so no sum can count it twice. A tool call is a bucket of its own. */
export const BUCKETS = ["input", "cached", "output", "reasoning", "tool"] as const;
export type Bucket = (typeof BUCKETS)[number];

/** Picodollars for a token, and for a call of each built-in tool that has a price. */
export interface Price extends Readonly<Record<Exclude<Bucket, "tool">, bigint>> {
  readonly tools: ReadonlyMap<string, bigint>;
  readonly source: string;
}

export type Billed = Pick<
  EntryContent,
  | "input_tokens"
  | "billed_cached_tokens"
  | "output_tokens"
  | "reasoning_tokens"
  | "tool_calls"
  | "upstream_cost_pico_usd"
>;
export type Rates = Pick<EntryContent, `${Bucket}_rate_pico_usd`>;
export type Charge = Rates & Pick<EntryContent, "price_source" | "cost_pico_usd">;

export const countByBucket = (round: Billed): Record<Bucket, number> => ({
  input: (round.input_tokens ?? 0) - (round.billed_cached_tokens ?? 0),
  cached: round.billed_cached_tokens ?? 0,
  output: (round.output_tokens ?? 0) - (round.reasoning_tokens ?? 0),
  reasoning: round.reasoning_tokens ?? 0,
  tool: round.tool_calls,
});

const RATE_FIELDS = {
  input: "input_rate_pico_usd",
  cached: "cached_rate_pico_usd",
  output: "output_rate_pico_usd",
  reasoning: "reasoning_rate_pico_usd",
  tool: "tool_rate_pico_usd",
} as const satisfies Record<Bucket, keyof Rates>;

export function bucketRate(rates: Rates, bucket: Bucket): bigint | null {
  const rate = rates[RATE_FIELDS[bucket]];
  return rate === null ? null : BigInt(rate);
}

/**
 * A round with no rates costs what its provider reported. Null if it has neither, or if its tokens are unknown. An
 * unpriced tool call adds nothing, and totals flag it.
 */
export function computeCost(round: Billed, rates: Rates): bigint | null {
  if (round.input_tokens === null || round.output_tokens === null) return null;
  if (rates.input_rate_pico_usd === null && round.upstream_cost_pico_usd) return BigInt(round.upstream_cost_pico_usd);
  const quantities = countByBucket(round);
  let cost = 0n;
  for (const bucket of BUCKETS) {
    const rate = bucketRate(rates, bucket);
    if (rate === null && bucket !== "tool") return null;
    cost += BigInt(quantities[bucket]) * (rate ?? 0n);
  }
  return cost;
}

/** The rate of the function, such as `browser.search`, or else of its tool. */
export const findCallRate = ({ tools }: Price, recipient: string): bigint | undefined =>
  tools.get(recipient) ?? tools.get(recipient.replace(/\..*/, ""));

/** An entry's rates and cost under a price. */
export function computeCharge(round: Billed & Pick<EntryContent, "tool">, price: Price | undefined): Charge {
  const toolRate = round.tool_calls > 0 ? price && findCallRate(price, round.tool ?? "") : undefined;
  const rates: Rates = {
    input_rate_pico_usd: price?.input.toString() ?? null,
    cached_rate_pico_usd: price?.cached.toString() ?? null,
    output_rate_pico_usd: price?.output.toString() ?? null,
    reasoning_rate_pico_usd: price?.reasoning.toString() ?? null,
    tool_rate_pico_usd: toolRate?.toString() ?? null,
  };
  return {
    price_source: price?.source ?? (round.upstream_cost_pico_usd ? "upstream" : null),
    ...rates,
    cost_pico_usd: computeCost(round, rates)?.toString() ?? null,
  };
}
