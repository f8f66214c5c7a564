/** Turns a price's rules into the rates that hold at one time. */
import { DateTime } from "luxon";
import type { Price, PriceTier, TokenRates } from "../cost.ts";
import type { DailyWindow, PriceSheet, RateRule } from "./quote.ts";

type Rule = RateRule<bigint>;

export const isTimed = ({ since, window }: Rule): boolean => since !== undefined || window !== undefined;

function isInWindow(
  { startMinuteUtc: start, endMinuteUtc: end, weekdays, weekdayZone }: DailyWindow,
  time: string,
): boolean {
  const date = new Date(time);
  const minute = date.getUTCHours() * 60 + date.getUTCMinutes();
  const isInHours = start < end ? start <= minute && minute < end : start <= minute || minute < end;
  return isInHours && (weekdays?.includes(DateTime.fromJSDate(date, { zone: weekdayZone ?? "utc" }).weekday) ?? true);
}

const holdsAt = ({ since, window }: Rule, time: string): boolean =>
  (since === undefined || since <= time) && (window === undefined || isInWindow(window, time));

const minPromptTokens = ({ aboveTokens }: Rule): number => (aboveTokens ? aboveTokens + 1 : 0);

/** Undefined unless both input and output have a rate. The other tokens default to those rates. */
function combineRules(rules: readonly Rule[], promptTokens: number, serviceTier?: string): TokenRates | undefined {
  let stated: Rule["rates"] = {};
  for (const rule of rules) {
    if (minPromptTokens(rule) > promptTokens || (rule.serviceTier ?? serviceTier) !== serviceTier) continue;
    stated = rule.isComplete ? rule.rates : { ...stated, ...rule.rates };
  }
  const { input, output } = stated;
  if (input === undefined || output === undefined) return undefined;
  const { cached = input, cacheWrite = input, reasoning = output } = stated;
  return { input, cached, cacheWrite, output, reasoning };
}

/** The price that these of the sheet's rules make. */
export function resolvePrice({ source, surcharges, tools }: PriceSheet, rules: readonly Rule[]): Price | undefined {
  const base = combineRules(rules, 0);
  if (base === undefined) return undefined;
  const lengths = [...new Set([0, ...rules.map(minPromptTokens)])].sort((a, b) => a - b);
  const services = [...new Set(rules.flatMap(({ serviceTier }) => serviceTier ?? []))].sort();
  const tiers = [undefined, ...services].flatMap((serviceTier) =>
    lengths.map(
      (length): PriceTier => ({
        ...base,
        ...combineRules(rules, length, serviceTier),
        minPromptTokens: length,
        serviceTier,
      }),
    ),
  );
  return { ...base, tiers: tiers.slice(1), tools, source, surcharges };
}

/** Each round asks for its price, so one is kept for each set of rules that hold together. */
export function priceByTime(sheet: PriceSheet): (time: string) => Price | undefined {
  const timed = sheet.rules.filter(isTimed);
  const prices = new Map<string, Price | undefined>();
  return (time) => {
    const holds = (rule: Rule): boolean => holdsAt(rule, time);
    const key = timed.map(holds).join();
    if (!prices.has(key)) prices.set(key, resolvePrice(sheet, sheet.rules.filter(holds)));
    return prices.get(key);
  };
}
