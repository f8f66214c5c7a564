/** A tally as flat sums, which a table can add up and a client can read. docs/report.md defines the parts. */
import type { Tally } from "../report/tally.ts";

export const AMOUNT_NAMES = [
  "new_input",
  "reread",
  "reasoning",
  "other_output",
  "tool_calls",
  "provider",
  "saved",
  "billed_as_input",
] as const;

export const COUNT_COLUMNS = [
  "runs",
  "rounds",
  "input_tokens",
  "cached_tokens",
  "output_tokens",
  "unpriced_rounds",
  "unpriced_tool_calls",
  "inexact_rounds",
  ...AMOUNT_NAMES,
] as const;

export type AmountName = (typeof AMOUNT_NAMES)[number];
type CountColumn = (typeof COUNT_COLUMNS)[number];
type MoneyColumn = `${AmountName | "adjustments"}_pico_usd`;

export const MONEY_COLUMNS: readonly MoneyColumn[] = [...AMOUNT_NAMES, "adjustments" as const].map(
  (name) => `${name}_pico_usd` as const,
);

/** Money is text, since a number in JSON would lose digits. */
export type UsageSums = Readonly<Record<CountColumn, number> & Record<MoneyColumn | "cost_pico_usd", string>>;

export function toSums({ totals, parts, cache }: Tally): UsageSums {
  const { inexact } = totals;
  const amounts = Object.entries({ ...parts, ...cache }).flatMap(([name, { count, pico_usd }]) => [
    [name, count],
    [`${name}_pico_usd`, String(pico_usd ?? 0n)],
  ]);
  return {
    runs: totals.runs,
    rounds: totals.rounds,
    input_tokens: totals.input_tokens,
    cached_tokens: totals.cached_tokens,
    output_tokens: totals.output_tokens,
    unpriced_rounds: totals.unpriced_rounds,
    unpriced_tool_calls: totals.unpriced_tool_calls,
    inexact_rounds: inexact ? inexact.retokenized_rounds + inexact.unknown_rounds + inexact.unknown_cached_rounds : 0,
    ...Object.fromEntries(amounts),
    adjustments_pico_usd: String(totals.adjustments?.pico_usd ?? 0n),
    cost_pico_usd: String(totals.cost_pico_usd),
  };
}
