/** The ledger as a FinOps FOCUS 1.2 dataset. docs/focus.md describes the columns. */
import { stringify } from "csv-stringify/sync";
import { DateTime } from "luxon";
import { RuntimeError } from "../errors.ts";
import type { Filter, LedgerReader } from "../store/ledger-reader.ts";
import { type LineItem, lineItems } from "../usage/line-items.ts";
import { toDollars } from "../usage/money.ts";
import { splitByTime } from "../usage/period.ts";
import { escapeCell } from "./spreadsheet.ts";

export interface FocusOptions {
  readonly zone: string;
  /** Whoever runs this server, and so issues the bill. */
  readonly provider: string;
  /** Called with any unpriced usage, which is then left out. Without this callback, such usage is an error. */
  readonly onUnpriced?: (usage: string) => void;
}

interface Charge extends LineItem, Readonly<Record<"start" | "end" | "monthStart" | "monthEnd", string>> {
  readonly provider: string;
  readonly costPicoUsd: bigint;
}

type Column = (charge: Charge) => string | null;

const PICO_USD_IN_USD: bigint = 10n ** 12n;

/** Always has a decimal point, so that a tool that infers types reads the column as decimal. */
const decimal = (text: string): string => (text.includes(".") ? text : `${text}.0`);
const cost = (charge: Charge): string => decimal(toDollars(charge.costPicoUsd));
const quantity = (charge: Charge): string => decimal(String(charge.quantity));
const unit = (charge: Charge): string => (charge.bucket === "tool" ? "Requests" : "Tokens");
const meter = (charge: Charge): string => charge.name.slice(`${charge.model}, `.length);
const sku = (charge: Charge): string => `${charge.model}/${meter(charge)}`;

// FOCUS needs a unit price that gives the cost exactly. A provider's charge has none, so it is counted in dollars.
const ratePicoUsd = (charge: Charge): bigint => charge.ratePicoUsd ?? PICO_USD_IN_USD;
const rate = (charge: Charge): string => decimal(toDollars(ratePicoUsd(charge)));
const pricingQuantity = (charge: Charge): string => (charge.bucket === "provider" ? cost : quantity)(charge);
const pricingUnit = (charge: Charge): string => (charge.bucket === "provider" ? "Dollars" : unit(charge));

const isUsage = (charge: Charge): boolean => charge.bucket !== "adjustment";
const ofUsage =
  (column: Column): Column =>
  (charge) =>
    isUsage(charge) ? column(charge) : null;

function category(charge: Charge): string {
  if (isUsage(charge)) return "Usage";
  return charge.costPicoUsd < 0n ? "Credit" : "Adjustment";
}

const COLUMNS: Readonly<Record<string, Column>> = {
  BilledCost: cost,
  BillingAccountId: (charge) => charge.provider,
  BillingAccountName: (charge) => charge.provider,
  BillingCurrency: () => "USD",
  BillingPeriodEnd: (charge) => charge.monthEnd,
  BillingPeriodStart: (charge) => charge.monthStart,
  ChargeCategory: category,
  ChargeClass: () => null,
  ChargeDescription: (charge) => charge.name,
  ChargeFrequency: (charge) => (isUsage(charge) ? "Usage-Based" : "One-Time"),
  ChargePeriodEnd: (charge) => charge.end,
  ChargePeriodStart: (charge) => charge.start,
  ConsumedQuantity: ofUsage(quantity),
  ConsumedUnit: ofUsage(unit),
  ContractedCost: cost,
  ContractedUnitPrice: ofUsage(rate),
  EffectiveCost: cost,
  InvoiceId: () => null,
  InvoiceIssuerName: (charge) => charge.provider,
  ListCost: cost,
  ListUnitPrice: ofUsage(rate),
  PricingCategory: ofUsage(() => "Standard"),
  PricingQuantity: ofUsage(pricingQuantity),
  PricingUnit: ofUsage(pricingUnit),
  ProviderName: (charge) => charge.provider,
  PublisherName: (charge) => charge.provider,
  ServiceCategory: () => "AI and Machine Learning",
  ServiceName: () => "harmony-runtime",
  ServiceSubcategory: () => "Generative AI",
  SkuId: ofUsage(sku),
  SkuMeter: ofUsage(meter),
  SkuPriceDetails: ofUsage((charge) => JSON.stringify({ x_ModelId: charge.model })),
  SkuPriceId: ofUsage((charge) => `${sku(charge)}/${ratePicoUsd(charge)}`),
  SubAccountId: (charge) => charge.key,
  SubAccountName: (charge) => charge.key,
};

/** A credit begins with a minus sign, and must stay a number. */
const toCell = (text: string): string => (/^-\d+\.\d+$/.test(text) ? text : escapeCell(text));

const isoSeconds = (time: DateTime): string =>
  time.toUTC().startOf("second").toISO({ suppressMilliseconds: true }) ?? "";

/** FOCUS allows no null cost, and a zero would mean "free". Any error is thrown before output begins. */
export async function asFocus(
  ledger: LedgerReader,
  filter: Filter,
  terms: FocusOptions,
): Promise<AsyncIterable<string>> {
  const unpriced = new Map<string, number>();
  for (const { name, quantity, costPicoUsd } of await lineItems(ledger, filter))
    if (costPicoUsd === null) unpriced.set(name, quantity + (unpriced.get(name) ?? 0));
  if (unpriced.size > 0) {
    const usage = [...unpriced].map(([name, count]) => `${JSON.stringify(name)} (${count})`).join(", ");
    if (terms.onUnpriced === undefined)
      throw new RuntimeError({
        code: "unpriced",
        problem: `FOCUS needs a cost on every row, and the ledger has no price for ${usage}.`,
        remedy: "Pass --priced-only to leave that out, or narrow the export with --model, --since or --until.",
      });
    terms.onUnpriced(usage);
  }
  return focusRows(ledger, filter, terms);
}

async function* focusRows(
  ledger: LedgerReader,
  filter: Filter,
  { zone, provider }: FocusOptions,
): AsyncGenerator<string> {
  yield stringify([Object.keys(COLUMNS)]);
  for await (const day of splitByTime(ledger, filter, "day", zone)) {
    // A day that the filter cuts covers only the selected part, so that two adjacent exports do not overlap.
    const start = filter.since === undefined ? day.start : DateTime.max(day.start, DateTime.fromISO(filter.since));
    const times = {
      start: isoSeconds(start),
      end: isoSeconds(DateTime.fromISO(day.filter.until).plus(999)),
      monthStart: isoSeconds(day.start.startOf("month")),
      monthEnd: isoSeconds(day.start.endOf("month").plus(1)),
    };
    const charges = (await lineItems(ledger, day.filter))
      .map((item) => ({ ...item, ...times, provider }))
      .filter((charge): charge is Charge => charge.costPicoUsd !== null);
    yield stringify(charges.map((charge) => Object.values(COLUMNS).map((cell) => toCell(cell(charge) ?? ""))));
  }
}
