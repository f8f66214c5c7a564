import type { Entry } from "../store/entry.ts";
import type { Totals } from "../store/ledger-reader.ts";
import { chargeOf, costOf } from "../usage/cost.ts";
import { billedCachedTokens, type CacheRule } from "../usage/counts.ts";
import type { PriceBook } from "../usage/prices/price-book.ts";
import { NOTHING, plus, totalsOf } from "../usage/totals.ts";

/** An undefined field keeps what each round recorded. */
export interface Terms {
  readonly rule: CacheRule | undefined;
  readonly prices: PriceBook | undefined;
}

export interface Repriced {
  readonly recorded: Totals;
  readonly repriced: Totals;
}

function under(entry: Entry, { rule = entry.cache_rule, prices }: Terms): Entry {
  const round = {
    ...entry,
    billed_cached_tokens: billedCachedTokens(entry.cached_tokens, entry.round === 1, rule),
  };
  return Object.assign(
    round,
    prices === undefined
      ? { cost_pico_usd: costOf(round, round)?.toString() ?? null }
      : chargeOf(round, prices(entry.model, entry.started_at)),
  );
}

/** Returns the totals by model. */
export async function reprice(pages: AsyncIterable<readonly Entry[]>, terms: Terms): Promise<Map<string, Repriced>> {
  const models = new Map<string, Repriced>();
  for await (const page of pages) {
    for (const entry of page) {
      const { recorded = NOTHING, repriced = NOTHING } = models.get(entry.model) ?? {};
      models.set(entry.model, {
        recorded: plus(recorded, totalsOf(entry)),
        repriced: plus(repriced, totalsOf(under(entry, terms))),
      });
    }
  }
  return models;
}
