import type { Totals } from "../store/ledger-reader.ts";
import { usdText } from "../usage/money.ts";

/** With no round priced there is no cost, which is not a cost of zero. */
const costOf = ({ cost_pico_usd, rounds, unpriced_rounds }: Totals): bigint | null =>
  rounds > 0 && unpriced_rounds === rounds ? null : cost_pico_usd;

/** A sum that leaves something out says so. */
export function costText(totals: Totals): string {
  const cost = costOf(totals);
  return (
    usdText(cost) + (cost !== null && totals.unpriced_rounds + totals.unpriced_tool_calls > 0 ? " + unpriced" : "")
  );
}

export const totalsJson = (totals: Totals): object => ({ ...totals, cost_pico_usd: costOf(totals) });
