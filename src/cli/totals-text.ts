import type { Totals } from "../store/ledger-reader.ts";
import { type FlaggedTotals, roundsWithoutPrice } from "../usage/inexact.ts";
import { usdText } from "../usage/money.ts";

/** Null, rather than zero, if no round has a price. */
const costOrNull = ({ cost_pico_usd, rounds, unpriced_rounds }: Totals): bigint | null =>
  rounds > 0 && unpriced_rounds === rounds ? null : cost_pico_usd;

/** Adds "unpriced" or "unknown" if the sum leaves such usage out. */
export function costText(totals: FlaggedTotals): string {
  const cost = costOrNull(totals);
  const isUnpriced = roundsWithoutPrice(totals) + totals.unpriced_tool_calls > 0;
  return [cost !== null && usdText(cost), isUnpriced && "unpriced", totals.inexact?.unknown_rounds && "unknown"]
    .filter(Boolean)
    .join(" + ");
}

export const totalsJson = (totals: Totals): object => ({ ...totals, cost_pico_usd: costOrNull(totals) });
