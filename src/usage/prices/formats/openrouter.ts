/** OpenRouter's `/api/v1/models`. */
import { z } from "zod";
import type { Quote, RateName, RateRule } from "../quote.ts";
import {
  asFields,
  type CatalogueFields,
  listChildren,
  type PriceListing,
  readField,
  readRates,
  TOKEN_COUNT,
  toNumber,
} from "./listing.ts";

const RATES: Readonly<Record<string, RateName>> = {
  prompt: "input",
  input_cache_read: "cached",
  input_cache_write: "cacheWrite",
  completion: "output",
  internal_reasoning: "reasoning",
};
const WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"] as const;

/** 1030 is 10:30. */
const CLOCK = z
  .int()
  .min(0)
  .max(2400)
  .transform((clock) => Math.floor(clock / 100) * 60 + (clock % 100));
const OVERRIDE = z.looseObject({
  min_prompt_tokens: TOKEN_COUNT.nullish(),
  utc_start: CLOCK.nullish(),
  utc_end: CLOCK.nullish(),
  utc_days: z.array(z.enum(WEEKDAYS)).nullish(),
});

function readOverride({
  min_prompt_tokens,
  utc_start,
  utc_end,
  utc_days,
  ...rates
}: z.infer<typeof OVERRIDE>): RateRule {
  const weekdays = utc_days?.map((day) => WEEKDAYS.indexOf(day) + 1);
  const isTimed = (utc_start ?? utc_end ?? weekdays) !== undefined;
  return {
    rates: readRates(rates, RATES),
    // Despite its name, the prompt must be longer than this.
    aboveTokens: min_prompt_tokens ?? undefined,
    window: isTimed ? { startMinuteUtc: utc_start ?? 0, endMinuteUtc: utc_end ?? 0, weekdays } : undefined,
  };
}

function readQuote(id: string, { overrides, ...base }: CatalogueFields): Quote {
  const quote = { source: `openrouter:${id}`, perDigits: 0 };
  // A router, whose price depends on the model that it picks, has -1.
  if (toNumber(base.prompt) === -1) return { ...quote, rules: [] };
  const conditional = readField(z.array(OVERRIDE), overrides ?? [], "pricing.overrides").map(readOverride);
  return { ...quote, rules: [{ rates: readRates(base, RATES) }, ...conditional] };
}

export const listOpenRouter = (data: CatalogueFields): PriceListing[] =>
  listChildren(Array.isArray(data) ? data : data.data)
    .filter(([, model]) => "pricing" in model && typeof model.id !== "object")
    .map(([, { id, pricing }]) => ({ id: String(id), readQuote: () => readQuote(String(id), asFields(pricing)) }));
