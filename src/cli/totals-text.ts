import { pluralize } from "../usage/count-text.ts";
import { type FlaggedTotals, roundsWithoutPrice } from "../usage/inexact.ts";
import { usdText } from "../usage/money.ts";
import { knownCost } from "../usage/totals.ts";

export { totalsJson } from "../usage/totals.ts";

/** Adds "unpriced" or "unknown" if the sum leaves such usage out. */
export function costText(totals: FlaggedTotals): string {
  const cost = knownCost(totals);
  const isUnpriced = roundsWithoutPrice(totals) + totals.unpriced_tool_calls > 0;
  return [cost !== null && usdText(cost), isUnpriced && "unpriced", totals.inexact?.unknown_rounds && "unknown"]
    .filter(Boolean)
    .join(" + ");
}

export const adjustmentsText = ({ adjustments }: FlaggedTotals): string | undefined =>
  adjustments &&
  `The cost includes ${pluralize(adjustments.entries, "adjustment")}, of ${usdText(adjustments.pico_usd)} in all.`;
