import type { EntryContent } from "../store/entry.ts";

/** Each token lands in exactly one bucket, so no sum can count it twice. A tool call is a bucket of its own. */
export const BUCKETS = ["input", "cached", "cache_write", "output", "reasoning", "tool"] as const;
export type Bucket = (typeof BUCKETS)[number];

/** Picodollars for a token. Without `cacheWrite`, a token that is written to the cache costs what other input does. */
export interface TokenRates extends Readonly<Record<"input" | "cached" | "output" | "reasoning", bigint>> {
  readonly cacheWrite?: bigint;
}

/** The rates for all of a round's tokens, once its prompt has at least `minPromptTokens`. */
export interface PriceTier extends TokenRates {
  readonly minPromptTokens: number;
  /** Undefined for the standard service, and for any other that has no rates of its own. */
  readonly serviceTier?: string;
}

/** Picodollars for a call of each built-in tool that has a price. */
export type CallRates = ReadonlyMap<string, bigint>;

/** Its own rates are those for a short prompt in the standard service. */
export interface Price extends TokenRates {
  /** The last that fits a round applies. */
  readonly tiers?: readonly PriceTier[];
  readonly tools: CallRates;
  readonly source: string;
  /** The file's surcharges for a region. They are not applied, since no reply says where it was served. */
  readonly surcharges?: readonly string[];
}

export type Billed = Pick<
  EntryContent,
  | "input_tokens"
  | "billed_cached_tokens"
  | "cache_write_tokens"
  | "output_tokens"
  | "reasoning_tokens"
  | "tool_calls"
  | "upstream_cost_pico_usd"
>;
export type Rates = Pick<EntryContent, `${Bucket}_rate_pico_usd`>;
export type Charge = Rates & Pick<EntryContent, "price_source" | "cost_pico_usd">;

export const countByBucket = (round: Billed): Record<Bucket, number> => ({
  input: (round.input_tokens ?? 0) - (round.billed_cached_tokens ?? 0) - (round.cache_write_tokens ?? 0),
  cached: round.billed_cached_tokens ?? 0,
  cache_write: round.cache_write_tokens ?? 0,
  output: (round.output_tokens ?? 0) - (round.reasoning_tokens ?? 0),
  reasoning: round.reasoning_tokens ?? 0,
  tool: round.tool_calls,
});

const RATE_FIELDS = {
  input: "input_rate_pico_usd",
  cached: "cached_rate_pico_usd",
  cache_write: "cache_write_rate_pico_usd",
  output: "output_rate_pico_usd",
  reasoning: "reasoning_rate_pico_usd",
  tool: "tool_rate_pico_usd",
} as const satisfies Record<Bucket, keyof Rates>;

export function bucketRate(rates: Rates, bucket: Bucket): bigint | null {
  const rate = rates[RATE_FIELDS[bucket]] ?? (bucket === "cache_write" ? rates.input_rate_pico_usd : null);
  return rate === null ? null : BigInt(rate);
}

/**
 * A round with no rates for tokens costs what its provider reported, and its tool call. Null if it has neither, or if
 * its tokens are unknown. An unpriced tool call adds nothing, and totals flag it.
 */
export function computeCost(round: Billed, rates: Rates): bigint | null {
  if (round.input_tokens === null || round.output_tokens === null) return null;
  if (rates.input_rate_pico_usd === null && round.upstream_cost_pico_usd)
    return BigInt(round.upstream_cost_pico_usd) + BigInt(round.tool_calls) * (bucketRate(rates, "tool") ?? 0n);
  const quantities = countByBucket(round);
  let cost = 0n;
  for (const bucket of BUCKETS) {
    if (bucket === "cache_write" && quantities.cache_write === 0) continue;
    const rate = bucketRate(rates, bucket);
    if (rate === null && bucket !== "tool") return null;
    cost += BigInt(quantities[bucket]) * (rate ?? 0n);
  }
  return cost;
}

/** The rate of the function, such as `browser.search`, or else of its tool. */
export const findCallRate = ({ tools }: Pick<Price, "tools">, recipient: string): bigint | undefined =>
  tools.get(recipient) ?? tools.get(recipient.replace(/\..*/, ""));

type Chargeable = Billed & Pick<EntryContent, "tool" | "context_tokens" | "service_tier">;

function selectRates(price: Price, round: Chargeable): TokenRates {
  // A later choice is billed no input, though its prompt is as long as the first one's.
  const promptTokens = round.input_tokens || (round.context_tokens ?? 0) - (round.output_tokens ?? 0);
  const service = round.service_tier?.toLowerCase();
  const fits = ({ minPromptTokens, serviceTier = service }: PriceTier): boolean =>
    serviceTier === service && promptTokens >= minPromptTokens;
  return price.tiers?.findLast(fits) ?? price;
}

/** An entry's rates and cost under a price. `callRates` price the tool call of a round that its provider has priced. */
export function computeCharge(round: Chargeable, price: Price | undefined, callRates?: CallRates): Charge {
  const tools = price?.tools ?? (round.upstream_cost_pico_usd ? callRates : undefined);
  const toolRate = round.tool_calls > 0 ? tools && findCallRate({ tools }, round.tool ?? "") : undefined;
  const token = price && selectRates(price, round);
  const writeRate = round.cache_write_tokens ? (token?.cacheWrite ?? token?.input) : undefined;
  const rates: Rates = {
    input_rate_pico_usd: token?.input.toString() ?? null,
    cached_rate_pico_usd: token?.cached.toString() ?? null,
    cache_write_rate_pico_usd: writeRate?.toString() ?? null,
    output_rate_pico_usd: token?.output.toString() ?? null,
    reasoning_rate_pico_usd: token?.reasoning.toString() ?? null,
    tool_rate_pico_usd: toolRate?.toString() ?? null,
  };
  return {
    price_source: price?.source ?? (round.upstream_cost_pico_usd ? "upstream" : null),
    ...rates,
    cost_pico_usd: computeCost(round, rates)?.toString() ?? null,
  };
}
