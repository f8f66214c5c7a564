import { RuntimeError } from "../../errors.ts";
import type { Price } from "../cost.ts";
import { parseUsd } from "../money.ts";

/** Keeps any round's cost within the 64 bits that the database has for it. */
const MAX_TOKEN_PICO_USD: bigint = 10n ** 11n;
const MAX_CALL_PICO_USD: bigint = 10n ** 15n;

export const PER_MILLION: number = 6;

export const invalidPrices = (problem: string, remedy: string = "docs/prices.md has the formats."): RuntimeError =>
  new RuntimeError({ code: "invalid_prices", problem, remedy });

/** A price as a file states it: dollars for 10^`perDigits` tokens, and for one call of a tool. */
export interface Quote {
  readonly source: string;
  readonly perDigits: number;
  readonly input?: unknown;
  readonly cached?: unknown;
  readonly output?: unknown;
  readonly reasoning?: unknown;
  readonly tools?: Readonly<Record<string, unknown>>;
}

/** Undefined unless both input and output have a rate. Cached and reasoning tokens default to those rates. */
export function parsePrice(quote: Quote, where: string): Price | undefined {
  const rate = (name: string, value: unknown, perDigits: number, most: bigint): bigint => {
    const picoUsd = typeof value === "string" || typeof value === "number" ? parseUsd(value, perDigits) : undefined;
    // YAML's aliases can make a table that holds itself.
    const shown = typeof value === "object" ? "a list or a table" : JSON.stringify(value);
    const subject = `The ${name} rate of ${where}, ${shown},`;
    if (picoUsd === undefined)
      throw invalidPrices(`${subject} is no price.`, "Write dollars as a plain number: 0.075.");
    if (picoUsd > most) throw invalidPrices(`${subject} is too high to be meant.`, "Check its unit.");
    if (picoUsd === 0n && Number(value) > 0)
      throw invalidPrices(`${subject} is too low to be meant, and would be free.`, "Check its unit, or write 0.");
    return picoUsd;
  };
  const [input, cached, output, reasoning] = (["input", "cached", "output", "reasoning"] as const).map((name) =>
    (quote[name] ?? null) === null ? undefined : rate(name, quote[name], quote.perDigits, MAX_TOKEN_PICO_USD),
  );
  if (input === undefined || output === undefined) return undefined;
  const tools = Object.entries(quote.tools ?? {}).map(
    ([name, value]) => [name, rate(name, value, 0, MAX_CALL_PICO_USD)] as const,
  );
  const { source } = quote;
  return { source, input, output, cached: cached ?? input, reasoning: reasoning ?? output, tools: new Map(tools) };
}
