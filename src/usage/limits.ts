/** Whether a key's budgets and rate limits let a round start, and how long it may be. */
import type { Problem } from "../errors.ts";
import type { Key } from "../store/keys.ts";
import type { KeyUsage, KeyUsageQuery, Spending } from "../store/rounds.ts";
import { findCallRate, type Price, type PriceTier, type TokenRates } from "./cost.ts";
import { usdText } from "./money.ts";
import type { PriceBook } from "./prices/price-book.ts";

const MINUTE_MS: number = 60_000;
/** A provider's count of a prompt may pass a tier's threshold where ours falls just short of it. */
const PROVIDER_COUNT_MARGIN: number = 1.1;

/** What a round that is about to start may use. */
export interface RoundDemand {
  readonly isFirst: boolean;
  /** Only the tokens that will be billed. */
  readonly inputTokens: number;
  readonly maxOutputTokens: number;
  /** The built-in tools that it may call. */
  readonly tools: readonly string[];
  /** Its output arrives all at once, so it cannot be stopped midway, and is reserved whole. */
  readonly isUnstreamed?: boolean;
  /** A provider counts the prompt itself, and may write it to a cache or serve it in any service tier. */
  readonly isAtProvider?: boolean;
}

/** How much output a key's budgets leave a round, whatever its own limit. Infinity for a key without any. */
export interface OutputRoom {
  /** After what has been spent. Only this may shorten an answer. */
  readonly unspentTokens: number;
  /** After what other rounds have reserved, too. */
  readonly freeTokens: number;
}

export const ALL_ROOM: OutputRoom = { unspentTokens: Infinity, freeTokens: Infinity };

export type LimitDecision =
  | { readonly kind: "go"; readonly room: OutputRoom }
  /** Other rounds have reserved the rest of the budget, and will probably not use it all. */
  | { readonly kind: "wait" }
  | { readonly kind: "refuse"; readonly problem: Problem };

const larger = (a: bigint, b: bigint): bigint => (a > b ? a : b);

function listPossibleRates(price: Price, { inputTokens, isAtProvider }: RoundDemand): TokenRates[] {
  // A later choice is billed no input, and its prompt may have any length.
  const longestPrompt = (inputTokens || Infinity) * (isAtProvider ? PROVIDER_COUNT_MARGIN : 1);
  const mayApply = ({ minPromptTokens, serviceTier }: PriceTier): boolean =>
    minPromptTokens <= longestPrompt && (serviceTier === undefined || isAtProvider === true);
  return [price, ...(price.tiers?.filter(mayApply) ?? [])];
}

/** The most that the round can spend with this much output, whatever is cached, reasoned or called. */
export function maxSpending(demand: RoundDemand, outputTokens: number, price: Price | undefined): Spending {
  const { inputTokens, tools, isAtProvider } = demand;
  const tokens = inputTokens + outputTokens;
  if (price === undefined) return { tokens, picoUsd: 0n };
  const call = tools.map((tool) => findCallRate(price, tool) ?? 0n).reduce(larger, 0n);
  const possible = listPossibleRates(price, demand);
  const inputRate = possible
    .flatMap((it) => [it.input, it.cached, (isAtProvider && it.cacheWrite) || 0n])
    .reduce(larger);
  const outputRate = possible.flatMap((it) => [it.output, it.reasoning]).reduce(larger);
  return { tokens, picoUsd: BigInt(inputTokens) * inputRate + BigInt(outputTokens) * outputRate + call };
}

/** A budget in dollars could not hold calls that a service charges for, and that have no rate. */
export function findUnpricedService(
  key: Key,
  { tools }: RoundDemand,
  price: Price | undefined,
  { paidCalls, callRates = new Map() }: PriceBook,
): Problem | undefined {
  if (key.budget_pico_usd === null) return undefined;
  const call = tools.find(
    (tool) => paidCalls?.has(tool) && findCallRate(price ?? { tools: callRates }, tool) === undefined,
  );
  if (call === undefined) return undefined;
  const problem = `The key "${key.name}" has a budget in dollars, and searches with ${paidCalls?.get(call)} have no price. Set browser.usdPerSearch on the server, or leave the tool out.`;
  return { code: "budget_exceeded", problem };
}

/** The first day of the key's current budget period, as YYYY-MM-DD. Empty for an all-time budget. */
export const budgetSince = ({ budget_period: period }: Key, now: Date): string =>
  period === "total"
    ? ""
    : now
        .toISOString()
        .slice(0, period === "day" ? 10 : 8)
        .padEnd(10, "01");

/** Undefined for a key that has no limits. */
export function keyUsageQuery(key: Key, now: Date): KeyUsageQuery | undefined {
  const hasRate = key.requests_per_minute !== null || key.tokens_per_minute !== null;
  if (!hasRate && key.budget_pico_usd === null && key.budget_tokens === null) return undefined;
  const recentSince = hasRate ? new Date(now.getTime() - MINUTE_MS).toISOString() : undefined;
  return { key: key.name, budgetSince: budgetSince(key, now), recentSince };
}

/** What refuses a key's request whatever its prompt is. `prices` has one entry for each model that it may ask for. */
export function findSpentLimit(
  key: Key,
  standing: KeyUsage,
  prices: readonly (Price | undefined)[],
  now: Date,
): Problem | undefined {
  const { spent } = standing;
  // Without a price, only what has been spent shows that the model is not free.
  const costsMoney = (price: Price | undefined): boolean => (price ? price.output > 0n : spent.picoUsd > 0n);
  const hasNoMoney = key.budget_pico_usd !== null && spent.picoUsd >= BigInt(key.budget_pico_usd);
  const hasNoTokens = spent.tokens >= (key.budget_tokens ?? Infinity);
  if (hasNoTokens || (hasNoMoney && prices.every(costsMoney))) return overBudget(key, spent, undefined);
  const { requests_per_minute: runs, tokens_per_minute: tokens } = key;
  if (standing.recentRuns >= (runs ?? Infinity)) return rateRefusal(key, standing, `${runs} requests a minute`, now);
  if (standing.recentTokens < (tokens ?? Infinity)) return undefined;
  return rateRefusal(key, standing, `${tokens} tokens a minute; it has used ${standing.recentTokens}`, now);
}

export function checkLimits(
  key: Key,
  standing: KeyUsage,
  demand: RoundDemand,
  price: Price | undefined,
  now: Date,
): LimitDecision {
  if (key.budget_pico_usd !== null && price === undefined) {
    const problem = `The key "${key.name}" has a budget in dollars, and this model has no price. Start the server with --prices.`;
    return { kind: "refuse", problem: { code: "budget_exceeded", problem } };
  }
  const room = findRoom(key, standing, demand, price);
  const problem =
    room.unspentTokens < 1 ? overBudget(key, standing.spent, demand.inputTokens) : overRate(key, standing, demand, now);
  if (problem !== undefined) return { kind: "refuse", problem };
  const neededTokens = demand.isUnstreamed ? Math.min(demand.maxOutputTokens, room.unspentTokens) : 1;
  return room.freeTokens >= neededTokens ? { kind: "go", room } : { kind: "wait" };
}

export function findRoom(
  key: Key,
  { spent, reserved }: KeyUsage,
  demand: RoundDemand,
  price: Price | undefined,
): OutputRoom {
  const taken = { tokens: spent.tokens + reserved.tokens, picoUsd: spent.picoUsd + reserved.picoUsd };
  return {
    unspentTokens: outputWithin(key, spent, demand, price),
    freeTokens: outputWithin(key, taken, demand, price),
  };
}

/** How much output the budgets leave room for, after `taken` and the round's prompt. */
function outputWithin(key: Key, taken: Spending, demand: RoundDemand, price: Price | undefined): number {
  const prompt = maxSpending(demand, 0, price);
  const byTokens = (key.budget_tokens ?? Infinity) - taken.tokens - prompt.tokens;
  let byMoney = Infinity;
  if (key.budget_pico_usd !== null) {
    const leftPicoUsd = BigInt(key.budget_pico_usd) - taken.picoUsd - prompt.picoUsd;
    const tokenPicoUsd = maxSpending(demand, 1, price).picoUsd - prompt.picoUsd;
    byMoney = leftPicoUsd < 0n ? 0 : tokenPicoUsd === 0n ? Infinity : Number(leftPicoUsd / tokenPicoUsd);
  }
  return Math.min(byTokens, byMoney);
}

function overBudget(key: Key, spent: Spending, inputTokens: number | undefined): Problem {
  const used =
    key.budget_tokens !== null && spent.tokens + (inputTokens ?? 0) >= key.budget_tokens
      ? `${spent.tokens} of its ${key.budget_tokens} tokens`
      : `${usdText(spent.picoUsd)} of its ${usdText(key.budget_pico_usd)}`;
  const period = key.budget_period === "total" ? "" : ` for this ${key.budget_period} (UTC)`;
  const rest =
    inputTokens === undefined ? "" : `; the rest of that budget does not cover a prompt of ${inputTokens} tokens`;
  return { code: "budget_exceeded", problem: `The key "${key.name}" has spent ${used}${period}${rest}.` };
}

const rateRefusal = (key: Key, { oldestAt }: KeyUsage, limit: string, now: Date): Problem => ({
  code: "rate_limit_exceeded",
  problem: `The key "${key.name}" is limited to ${limit}.`,
  retryAfterSeconds: Math.ceil((Date.parse(oldestAt ?? now.toISOString()) + MINUTE_MS - now.getTime()) / 1000),
});

function overRate(key: Key, standing: KeyUsage, { isFirst, inputTokens }: RoundDemand, now: Date): Problem | undefined {
  const { requests_per_minute: runs, tokens_per_minute: tokens } = key;
  const refusal = (limit: string): Problem => rateRefusal(key, standing, limit, now);
  if (tokens !== null && inputTokens > tokens)
    return {
      ...refusal(`${tokens} tokens a minute, and this prompt alone has ${inputTokens}`),
      retryAfterSeconds: undefined,
    };
  if (isFirst && runs !== null && standing.recentRuns >= runs) return refusal(`${runs} requests a minute`);
  if (tokens !== null && standing.recentTokens + inputTokens > tokens)
    return refusal(
      `${tokens} tokens a minute; it has used ${standing.recentTokens}, and this prompt has ${inputTokens}`,
    );
  return undefined;
}
