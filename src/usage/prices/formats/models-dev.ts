/** models.dev's `api.json`, or one of its single-model files, which is named after the model. */
import { basename, extname } from "node:path";
import { z } from "zod";
import { PER_MILLION, type Quote, type RateName, type RateRule, sortRules } from "../quote.ts";
import {
  asFields,
  type CatalogueFields,
  listChildren,
  type PriceListing,
  readField,
  readRates,
  TOKEN_COUNT,
} from "./listing.ts";

const RATES: Readonly<Record<string, RateName>> = {
  input: "input",
  cache_read: "cached",
  cache_write: "cacheWrite",
  output: "output",
  reasoning: "reasoning",
};
const TIERS = z.array(z.looseObject({ tier: z.object({ type: z.literal("context").optional(), size: TOKEN_COUNT }) }));

function readRules(cost: unknown, serviceTier?: string): RateRule[] {
  const { tiers, context_over_200k: over200k, ...base } = asFields(cost);
  // A model with both repeats a tier under the older name, whatever that tier's size.
  const given = tiers ?? (over200k ? [{ ...asFields(over200k), tier: { size: 200_000 } }] : []);
  return [
    { serviceTier, rates: readRates(base, RATES) },
    ...readField(TIERS, given, "cost.tiers").map(({ tier, ...rates }) => ({
      serviceTier,
      aboveTokens: tier.size,
      rates: readRates(rates, RATES),
    })),
  ];
}

function readQuote(id: string, { cost, experimental }: CatalogueFields): Quote {
  // Any other mode takes a request field that the runtime never sends.
  const byService = listChildren(asFields(experimental).modes).flatMap(([, mode]) => {
    const { service_tier: serviceTier } = asFields(asFields(mode.provider).body);
    return typeof serviceTier === "string" && mode.cost ? readRules(mode.cost, serviceTier.toLowerCase()) : [];
  });
  return { source: `models.dev:${id}`, perDigits: PER_MILLION, rules: sortRules([...readRules(cost), ...byService]) };
}

export function listModelsDev(data: CatalogueFields, path: string): PriceListing[] {
  const toListing = (id: string, model: CatalogueFields, provider?: string): PriceListing => ({
    id,
    provider,
    readQuote: () => readQuote(id, model),
  });
  if ("cost" in data) return [toListing(basename(path, extname(path)), data)];
  const listings = listChildren(data).flatMap(([provider, { models }]) =>
    listChildren(models).map(([id, model]) => ({ id: `${provider}/${id}`, model, provider })),
  );
  // Other catalogues have providers with `models` too, and must not pass for this one with every model unpriced.
  if (!listings.some(({ model }) => "cost" in model)) return [];
  return listings.map(({ id, model, provider }) => toListing(id, model, provider));
}
