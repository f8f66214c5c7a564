/** A price as a file states it, in one shape for all formats. */
import { RuntimeError } from "../../errors.ts";
import type { CallRates, TokenRates } from "../cost.ts";
import { parseUsd } from "../money.ts";

/** Keeps any round's cost within the 64 bits that the database has for it. */
const MAX_TOKEN_PICO_USD: bigint = 10n ** 11n;
const MAX_CALL_PICO_USD: bigint = 10n ** 15n;

export const PER_MILLION: number = 6;

export const invalidPrices = (problem: string, remedy: string = "docs/prices.md has the formats."): RuntimeError =>
  new RuntimeError({ code: "invalid_prices", problem, remedy });

export type RateName = keyof TokenRates;

/** A part of each day. It passes midnight if it ends before it starts, and is the whole day if the two are equal. */
export interface DailyWindow {
  readonly startMinuteUtc: number;
  readonly endMinuteUtc: number;
  /** From 1 for Monday, as of `weekdayZone`. */
  readonly weekdays?: readonly number[];
  readonly weekdayZone?: string;
}

/** Rates that hold where all of their conditions do. A later rule's rate replaces an earlier one's. */
export interface RateRule<Rate = unknown> {
  readonly rates: Readonly<Partial<Record<RateName, Rate>>>;
  /** The prompt has more tokens than this. */
  readonly aboveTokens?: number;
  readonly serviceTier?: string;
  /** ISO 8601, in UTC. */
  readonly since?: string;
  readonly window?: DailyWindow;
  /** The rates that it leaves out are not taken from earlier rules. */
  readonly isComplete?: boolean;
}

/** Dollars for 10^`perDigits` tokens, and for one call of a tool. */
export interface Quote {
  readonly source: string;
  readonly perDigits: number;
  readonly rules: readonly RateRule[];
  readonly tools?: Readonly<Record<string, unknown>>;
  readonly surcharges?: readonly string[];
}

/** A quote in picodollars. */
export interface PriceSheet extends Pick<Quote, "source" | "surcharges"> {
  readonly rules: readonly RateRule<bigint>[];
  readonly tools: CallRates;
}

/** As LiteLLM has it: a long prompt's rate replaces a service tier's, and a rate for both replaces either. */
export const sortRules = (rules: readonly RateRule[]): RateRule[] =>
  rules.toSorted(
    (a, b) =>
      (a.aboveTokens ?? 0) - (b.aboveTokens ?? 0) ||
      Number(a.serviceTier !== undefined) - Number(b.serviceTier !== undefined),
  );

function parseRate(name: string, value: unknown, where: string, perDigits: number, most: bigint): bigint {
  const picoUsd = typeof value === "string" || typeof value === "number" ? parseUsd(value, perDigits) : undefined;
  // YAML's aliases can make a table that holds itself.
  const shown = typeof value === "object" ? "a list or a table" : JSON.stringify(value);
  const subject = `The ${name} rate of ${where}, ${shown},`;
  if (picoUsd === undefined) throw invalidPrices(`${subject} is no price.`, "Write dollars as a plain number: 0.075.");
  if (picoUsd > most) throw invalidPrices(`${subject} is too high to be meant.`, "Check its unit.");
  if (picoUsd === 0n && Number(value) > 0)
    throw invalidPrices(`${subject} is too low to be meant, and would be free.`, "Check its unit, or write 0.");
  return picoUsd;
}

export const parseCallRate = (name: string, value: unknown, where: string): bigint =>
  parseRate(name, value, where, 0, MAX_CALL_PICO_USD);

export function parseQuote({ source, surcharges, perDigits, rules, tools = {} }: Quote, where: string): PriceSheet {
  function parseRule(rule: RateRule): RateRule<bigint> {
    const stated = Object.entries(rule.rates).filter(([, value]) => value !== undefined && value !== null);
    const rates = stated.map(([name, value]) => [name, parseRate(name, value, where, perDigits, MAX_TOKEN_PICO_USD)]);
    return { ...rule, rates: Object.fromEntries(rates) };
  }
  return {
    source,
    surcharges,
    rules: rules.map(parseRule),
    tools: new Map(Object.entries(tools).map(([name, value]) => [name, parseCallRate(name, value, where)])),
  };
}
