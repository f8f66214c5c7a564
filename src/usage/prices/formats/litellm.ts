/** LiteLLM's `model_prices_and_context_window.json`. A rate's conditions are in its field's name. */
import { IANAZone } from "luxon";
import { z } from "zod";
import { type Quote, type RateName, type RateRule, sortRules } from "../quote.ts";
import {
  asFields,
  type CatalogueFields,
  isStated,
  listChildren,
  type PriceListing,
  readField,
  refuseCharge,
  TOKEN_COUNT,
  UTC_TIME,
} from "./listing.ts";

const RATES: Readonly<Record<string, RateName>> = {
  input_cost_per_token_cache_hit: "cached",
  input_cost_per_token: "input",
  cache_read_input_token_cost: "cached",
  cache_creation_input_token_cost: "cacheWrite",
  output_cost_per_token: "output",
  output_cost_per_reasoning_token: "reasoning",
};
const RATE_FIELD: RegExp = new RegExp(
  `^(${Object.keys(RATES).join("|")})(?:_above_(\\d{1,9})(k?)_tokens)?(?:_([a-z]+))?$`,
);
const NESTED: readonly string[] = ["tiered_pricing", "scheduled_pricing", "off_peak_pricing"];

const HOURS = z.string().regex(/^\d\d:\d\d-\d\d:\d\d$/, "expected hours such as 16:30-00:30");
const WINDOW = z.strictObject({
  hours_utc: z.union([HOURS, z.array(HOURS)]),
  weekdays: z.array(z.int().min(1).max(7)).optional(),
});
const OFF_PEAK = z.looseObject({
  hours_utc: WINDOW.shape.hours_utc.default([]),
  windows: z.array(WINDOW).default([]),
  weekday_timezone: z.string().refine(IANAZone.isValidZone, "expected a time zone").optional(),
});
const RANGES = z.array(z.looseObject({ range: z.tuple([TOKEN_COUNT, z.unknown()]) })).nullish();
const SCHEDULE = z.array(z.looseObject({ effective_at: UTC_TIME })).nullish();

function readRules(fields: CatalogueFields, conditions: Omit<RateRule, "rates"> = {}): RateRule[] {
  return Object.entries(fields).flatMap(([field, value]): RateRule[] => {
    const [, base = "", above, thousands, serviceTier] = RATE_FIELD.exec(field) ?? [];
    const name = RATES[base];
    // Databricks' rates in its own units repeat those in dollars.
    if (name === undefined && /cost|pricing/.test(field) && !field.includes("_dbu_") && !NESTED.includes(field))
      refuseCharge(field, value);
    // The runtime makes no batch requests.
    if (name === undefined || serviceTier === "batches" || !isStated(name, value)) return [];
    const aboveTokens = above === undefined ? conditions.aboveTokens : Number(above) * (thousands ? 1000 : 1);
    return [{ ...conditions, aboveTokens, serviceTier, rates: { [name]: value } }];
  });
}

const toMinute = (clock: string): number => Number(clock.slice(0, 2)) * 60 + Number(clock.slice(3, 5));

function readOffPeakRules(given: unknown): RateRule[] {
  const offPeak = readField(OFF_PEAK, given ?? {}, "off_peak_pricing");
  const windows: z.infer<typeof WINDOW>[] = [{ hours_utc: offPeak.hours_utc }, ...offPeak.windows];
  return windows.flatMap(({ hours_utc, weekdays }) =>
    [hours_utc].flat().flatMap((hours) => {
      const [startMinuteUtc, endMinuteUtc] = [toMinute(hours), toMinute(hours.slice(6))];
      const window = { startMinuteUtc, endMinuteUtc, weekdays, weekdayZone: offPeak.weekday_timezone };
      return sortRules(readRules(offPeak, { window }));
    }),
  );
}

function readQuote(id: string, model: CatalogueFields): Quote {
  const ranges = readField(RANGES, model.tiered_pricing, "tiered_pricing") ?? [];
  const changes = readField(SCHEDULE, model.scheduled_pricing, "scheduled_pricing") ?? [];
  const rules = sortRules([
    ...readRules(model),
    ...ranges.flatMap((tier) => readRules(tier, { aboveTokens: tier.range[0] })),
    ...changes
      .toSorted((a, b) => a.effective_at.toMillis() - b.effective_at.toMillis())
      .flatMap((change) => readRules(change, { since: change.effective_at.toISO() })),
  ]);
  return {
    source: `litellm:${id}`,
    perDigits: 0,
    rules: [...rules, ...readOffPeakRules(model.off_peak_pricing)],
    surcharges: Object.keys(model).filter((field) => field.includes("uplift_multiplier")),
  };
}

export function listLiteLlm(data: CatalogueFields): PriceListing[] {
  return listChildren(data).flatMap(([id, given]) => {
    const model = typeof given.alias_of === "string" ? asFields(data[given.alias_of]) : given;
    if (!("input_cost_per_token" in model || "litellm_provider" in model)) return [];
    return { id, provider: model.litellm_provider, readQuote: () => readQuote(id, model) };
  });
}
