import { DateTime } from "luxon";
import { z } from "zod";
import { firstIssue } from "../../validate.ts";
import type { CallRates, Price } from "../cost.ts";
import { invalidPrices, PER_MILLION, parseQuote, sortRules } from "./quote.ts";
import { resolvePrice } from "./schedule.ts";

const dollars = z.union([z.number(), z.string()]);
const instant = z.string().transform((text, context) => {
  const iso = /^\d{4}-\d\d-\d\d/.test(text) && DateTime.fromISO(text.replace(" ", "T"), { zone: "utc" }).toISO();
  if (!iso) context.addIssue(`expected a date such as 2026-07-01, not ${JSON.stringify(text)}`);
  return iso || z.NEVER;
});

const RATES = z.strictObject({
  input: dollars,
  cached: dollars.nullish(),
  cacheWrite: dollars.nullish(),
  output: dollars,
  reasoning: dollars.nullish(),
});

const TIER = z
  .strictObject({
    aboveInputTokens: z.int().min(1).optional(),
    serviceTier: z.string().trim().toLowerCase().min(1).optional(),
    usdPerMillionTokens: RATES.partial(),
  })
  .refine((tier) => tier.aboveInputTokens ?? tier.serviceTier, "expected aboveInputTokens, serviceTier or both");

const areDistinct = (tiers: readonly z.infer<typeof TIER>[]): boolean =>
  new Set(tiers.map((tier) => `${tier.aboveInputTokens} ${tier.serviceTier}`)).size === tiers.length;

const BOOK = z.strictObject({
  sources: z.record(z.string(), z.string().nullable()).nullish(),
  prices: z.array(
    z.strictObject({
      model: z.string().trim().toLowerCase().min(1),
      effective: instant,
      source: z.string().min(1).max(200),
      usdPerMillionTokens: RATES,
      tiers: z.array(TIER).refine(areDistinct, "two tiers have the same conditions").nullish(),
      usdPerCall: z.record(z.string().regex(/^[\w-]+(?:\.[\w-]+)?$/, "expected the name of a tool"), dollars).nullish(),
    }),
  ),
});

export interface DatedPrice extends Price {
  /** When the price takes effect, as ISO 8601 in UTC. It lasts until the model's next price. */
  readonly effective: string;
}

/** Each model's prices, latest first, by its name in lower case. */
export function readOwnBook(data: unknown, path: string, callRates: CallRates): Map<string, DatedPrice[]> {
  const parsed = BOOK.safeParse(data);
  if (!parsed.success) {
    const fault = firstIssue(parsed.error.issues);
    throw invalidPrices(`${fault.path === "" ? path : `${fault.path} in ${path}`}: ${fault.message}.`);
  }
  const book = new Map<string, DatedPrice[]>();
  const latestFirst = parsed.data.prices.toSorted((a, b) => b.effective.localeCompare(a.effective));
  for (const { model, effective, source, usdPerMillionTokens, tiers, usdPerCall } of latestFirst) {
    const tierRules = (tiers ?? []).map((tier) => ({
      rates: tier.usdPerMillionTokens,
      aboveTokens: tier.aboveInputTokens,
      serviceTier: tier.serviceTier,
    }));
    const rules = sortRules([{ rates: usdPerMillionTokens }, ...tierRules]);
    const sheet = parseQuote({ source, perDigits: PER_MILLION, rules, tools: usdPerCall ?? {} }, `${model} in ${path}`);
    const later = book.get(model) ?? [];
    if (later.at(-1)?.effective === effective)
      throw invalidPrices(`${path} has two prices for ${model} from ${effective}.`, "Keep one.");
    later.push({
      ...(resolvePrice(sheet, sheet.rules) as Price),
      tools: new Map([...callRates, ...sheet.tools]),
      effective,
    });
    book.set(model, later);
  }
  return book;
}
