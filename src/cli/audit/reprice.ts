import { Command, Option } from "commander";
import { type Repriced, reprice } from "../../audit/reprice.ts";
import { CACHE_RULES, type CacheRule } from "../../usage/counts.ts";
import { roundsWithoutPrice } from "../../usage/inexact.ts";
import { usdText } from "../../usage/money.ts";
import { loadPrices } from "../../usage/prices/price-book.ts";
import { addTotals, ZERO_TOTALS } from "../../usage/totals.ts";
import { type LedgerFlags, type OpenLedger, withLedger, withLedgerFlags } from "../ledger-flags.ts";
import { withPriceFlags } from "../options.ts";
import { printJson } from "../output.ts";
import { type TableCell, table } from "../table.ts";
import { costText, totalsJson } from "../totals-text.ts";

type RepriceFlags = LedgerFlags & { readonly cachedTokens?: CacheRule };

export const repriceCommand = (): Command =>
  withPriceFlags(withLedgerFlags(new Command("reprice")))
    .addOption(new Option("--cached-tokens <rule>", "whose cached tokens are billed as cached").choices(CACHE_RULES))
    .action((flags: RepriceFlags) => withLedger(flags, "untouched", (opened) => show(opened, flags)));

/** Null where one side leaves out rounds that the other has, so that the two cannot be compared. */
const costChange = ({ recorded, repriced }: Repriced): bigint | null =>
  roundsWithoutPrice(recorded) + roundsWithoutPrice(repriced) > 0
    ? null
    : repriced.cost_pico_usd - recorded.cost_pico_usd;

async function show({ ledger, filter, settings }: OpenLedger, flags: RepriceFlags): Promise<void> {
  // Whatever no flag changes stays as recorded. With no flags at all, the configured prices are used.
  const rule = flags.cachedTokens;
  const keepsRates = rule !== undefined && flags.prices === undefined && flags.priceFrom === undefined;
  const prices = keepsRates ? undefined : await loadPrices({ ...settings, engine: undefined });
  const isBuiltIn = settings.prices === null;
  const models = [...(await reprice(ledger.entries(filter), { rule, prices, isBuiltIn }))].sort(([a], [b]) =>
    a.localeCompare(b),
  );
  const sumSide = (side: keyof Repriced): Repriced["recorded"] =>
    models.map(([, row]) => row[side]).reduce(addTotals, ZERO_TOTALS);
  const total = { recorded: sumSide("recorded"), repriced: sumSide("repriced") };
  const terms = {
    prices: keepsRates ? "as recorded" : (settings.prices ?? "built in"),
    cache_rule: rule ?? "as recorded",
  };

  const asJson = (row: Repriced): object => ({
    recorded: totalsJson(row.recorded),
    repriced: totalsJson(row.repriced),
    difference_pico_usd: costChange(row),
  });
  if (flags.json)
    return printJson({
      ...terms,
      rows: models.map(([model, row]) => ({ model, ...asJson(row) })),
      total: asJson(total),
    });
  if (models.length === 0) return console.log("The ledger has no such rounds.");
  console.log(`Prices: ${terms.prices}. Cache rule: ${terms.cache_rule}.`);
  console.log(isBuiltIn && !keepsRates ? "Any chat upstream's rounds keep their rates. --prices reprices them.\n" : "");
  console.log(
    table(
      ["model", "rounds", "cached", "cached now", "cost", "cost now", "difference"],
      [...models, ["total", total] as const].map(([name, row]) => [name, ...toCells(row)]),
    ),
  );
}

function toCells(row: Repriced): TableCell[] {
  const { recorded, repriced } = row;
  const difference = costChange(row);
  return [
    ...[recorded.rounds, recorded.cached_tokens, repriced.cached_tokens, costText(recorded), costText(repriced)],
    difference === null ? "-" : `${difference > 0n ? "+" : ""}${usdText(difference)}`,
  ];
}
