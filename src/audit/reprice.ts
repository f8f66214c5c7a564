import type { Entry } from "../store/entry.ts";
import type { Totals } from "../store/ledger-reader.ts";
import { computeCharge, computeCost } from "../usage/cost.ts";
import { billedCachedTokens, type CacheRule } from "../usage/counts.ts";
import type { PriceBook } from "../usage/prices/price-book.ts";
import { addTotals, entryTotals, ZERO_TOTALS } from "../usage/totals.ts";

/** An undefined field keeps what each round recorded. */
export interface RepriceOptions {
  readonly rule: CacheRule | undefined;
  readonly prices: PriceBook | undefined;
  /** The built-in book says nothing of what a provider charges, so a provider's rounds then keep their rates. */
  readonly isBuiltIn?: boolean;
}

export interface Repriced {
  readonly recorded: Totals;
  readonly repriced: Totals;
}

function repriceEntry(entry: Entry, { rule = entry.cache_rule, prices, isBuiltIn }: RepriceOptions): Entry {
  if (entry.kind === "adjustment") return entry;
  const keepsRates = prices === undefined || (isBuiltIn && entry.source !== "engine");
  const round = {
    ...entry,
    billed_cached_tokens: billedCachedTokens(entry.cached_tokens, entry.round === 1, rule),
  };
  return Object.assign(
    round,
    keepsRates
      ? { cost_pico_usd: computeCost(round, round)?.toString() ?? null }
      : computeCharge(round, prices(entry.model, entry.started_at), prices.callRates),
  );
}

/** Returns the totals by model. */
export async function reprice(
  pages: AsyncIterable<readonly Entry[]>,
  terms: RepriceOptions,
): Promise<Map<string, Repriced>> {
  const models = new Map<string, Repriced>();
  for await (const page of pages) {
    for (const entry of page) {
      const { recorded = ZERO_TOTALS, repriced = ZERO_TOTALS } = models.get(entry.model) ?? {};
      models.set(entry.model, {
        recorded: addTotals(recorded, entryTotals(entry)),
        repriced: addTotals(repriced, entryTotals(repriceEntry(entry, terms))),
      });
    }
  }
  return models;
}
