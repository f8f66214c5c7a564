/** The `data.json` of Pydantic's genai-prices: a list of providers, alone or under `providers`. */
import { z } from "zod";
import { PER_MILLION, type Quote, type RateName, type RateRule } from "../quote.ts";
import {
  type CatalogueFields,
  listChildren,
  type PriceListing,
  readField,
  readRates,
  TOKEN_COUNT,
  UTC_TIME,
} from "./listing.ts";

const RATES: Readonly<Record<string, RateName>> = {
  input_mtok: "input",
  cache_read_mtok: "cached",
  cache_write_mtok: "cacheWrite",
  output_mtok: "output",
  output_reasoning_mtok: "reasoning",
};

const MINUTE = UTC_TIME.transform(({ hour, minute }) => hour * 60 + minute);
const CONSTRAINT = z.union([
  z.object({ start_date: UTC_TIME }).transform(({ start_date }) => ({ since: start_date.toISO() })),
  z
    .object({ start_time: MINUTE, end_time: MINUTE })
    .transform(({ start_time, end_time }) => ({ window: { startMinuteUtc: start_time, endMinuteUtc: end_time } })),
]);
const CONDITIONAL = z.object({ constraint: CONSTRAINT.nullish(), prices: z.record(z.string(), z.unknown()) });
const VARIANTS = z.array(CONDITIONAL.extend({ when: z.record(z.string(), z.string()) }));
const TIERED = z.object({ base: z.unknown(), tiers: z.array(z.object({ start: TOKEN_COUNT, price: z.unknown() })) });

/** Each rate has tiers of its own. */
function readRules(prices: CatalogueFields, conditions: Omit<RateRule, "rates">): RateRule[] {
  return Object.entries(readRates(prices, RATES)).flatMap(([name, value]): RateRule[] => {
    if (typeof value !== "object" || value === null) return [{ ...conditions, rates: { [name]: value } }];
    const { base, tiers } = readField(TIERED, value, `its ${name} rate`);
    return [{ start: 0, price: base }, ...tiers.toSorted((a, b) => a.start - b.start)].map(({ start, price }) => ({
      ...conditions,
      aboveTokens: start,
      rates: { [name]: price },
    }));
  });
}

function readQuote(id: string, { prices, price_variants }: CatalogueFields): Quote {
  const periods = readField(z.array(CONDITIONAL), Array.isArray(prices) ? prices : [{ prices }], "prices");
  // The last price whose constraint holds applies whole, or else the first.
  const standard = periods.flatMap((period, index): RateRule[] => {
    const conditions = (index > 0 && period.constraint) || {};
    return [{ ...conditions, isComplete: true, rates: {} }, ...readRules(period.prices, conditions)];
  });
  const variants = readField(VARIANTS, price_variants ?? [], "price_variants");
  // The first variant with a rate wins. Conditions other than these two are request fields that the runtime never sends.
  const byService = variants.toReversed().flatMap(({ when: { service_tier, ...others }, constraint, prices }) => {
    if (service_tier === undefined || Object.keys(others).length > 0) return [];
    return readRules(prices, { ...constraint, serviceTier: service_tier.toLowerCase() });
  });
  const surcharges = variants.flatMap(({ when }) => (when.route === undefined ? [] : `a price for ${when.route}`));
  return { source: `genai-prices:${id}`, perDigits: PER_MILLION, rules: [...standard, ...byService], surcharges };
}

export function listGenaiPrices(data: CatalogueFields): PriceListing[] {
  return listChildren(Array.isArray(data) ? data : data.providers).flatMap(([, { id: provider, models }]) =>
    listChildren(models).flatMap(([, model]) => {
      if (typeof provider !== "string" || typeof model.id !== "string" || !("prices" in model)) return [];
      const id = `${provider}/${model.id}`;
      return { id, provider, readQuote: () => readQuote(id, model) };
    }),
  );
}
