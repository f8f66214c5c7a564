import type { Totals } from "../store/ledger-reader.ts";
import { type Flagged, roundsWithoutPrice } from "../usage/inexact.ts";
import { usdText } from "../usage/money.ts";

/** With no round priced there is no cost, which is not a cost of zero. */
const costOf = ({ cost_pico_usd, rounds, unpriced_rounds }: Totals): bigint | null =>
  rounds > 0 && unpriced_rounds === rounds ? null : cost_pico_usd;

/** A sum that leaves something out says so. */
export function costText(totals: Flagged): string {
  const cost = costOf(totals);
  const isUnpriced = roundsWithoutPrice(totals) + totals.unpriced_tool_calls > 0;
  return [cost !== null && usdText(cost), isUnpriced && "unpriced", totals.inexact?.unknown_rounds && "unknown"]
    .filter(Boolean)
    .join(" + ");
}

export const totalsJson = (totals: Totals): object => ({ ...totals, cost_pico_usd: costOf(totals) });
