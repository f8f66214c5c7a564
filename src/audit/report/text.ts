/** Figures and names as the page shows them. */
import { html } from "hono/html";
import { DateTime } from "luxon";
import { pluralize } from "../../usage/count-text.ts";
import { roundedUsdText, toDollars, usdText } from "../../usage/money.ts";
import { knownCost } from "../../usage/totals.ts";
import type { Amount, Tally } from "./tally.ts";
import type { Unit } from "./timeline.ts";

/** `html` escapes all that is put into it, unless that came from `html` too. */
export type Html = ReturnType<typeof html>;

/** A count stays on one line with its noun. */
export const countNoBreak = (count: number, noun: string): string => pluralize(count, noun).replace(" ", "\u00a0");

/** Exact, and all with as many decimals, so that they can be compared down an axis. */
export function alignedUsd(amounts: readonly bigint[]): string[] {
  const decimals = Math.max(...amounts.map((amount) => toDollars(amount).split(".")[1]?.length ?? 0));
  const minimumFractionDigits = decimals === 1 ? 2 : decimals;
  const format = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD", minimumFractionDigits });
  return amounts.map((amount) => (amount === 0n ? "$0" : format.format(toDollars(amount) as `${number}`)));
}

export function shareText(part: bigint, whole: bigint): string {
  if (whole === 0n) return "–";
  const permille = (part * 2000n + whole) / (whole * 2n);
  return permille === 0n && part > 0n ? "<0.1%" : `${permille / 10n}.${permille % 10n}%`;
}

type Money = Pick<Amount, "pico_usd" | "unpriced" | "unsplit">;

export const tallyCost = ({ totals }: Tally): Money => ({
  pico_usd: knownCost(totals),
  unpriced: totals.unpriced_rounds + totals.unpriced_tool_calls,
});

/** Adds "+ unpriced" if the sum leaves out unpriced usage. */
export const moneyText = ({ pico_usd, unpriced }: Money, formatUsd: typeof roundedUsdText = roundedUsdText): string =>
  formatUsd(pico_usd) + (pico_usd !== null && unpriced > 0 ? " + unpriced" : "");

/** Like `moneyText`, with the exact amount as a tooltip. */
export function money({ pico_usd, unpriced, unsplit }: Money): Html {
  const missing = [unpriced > 0 && "unpriced", unsplit && "not\u00a0split"].filter(Boolean);
  if (pico_usd === null) return html`<i>${missing.join(" + ") || "unpriced"}</i>`;
  const rest = missing.map((what) => html` <small>+&nbsp;${what}</small>`);
  return html`<data value="${toDollars(pico_usd)}" title="${usdText(pico_usd)}">${roundedUsdText(pico_usd)}</data>${rest}`;
}

/** Replaces control characters and isolates text direction, so a name cannot distort the page. Null means that there is no `noun`. */
export const nameHtml = (name: string | null, noun: string = "key"): Html =>
  name === null ? html`<i>no ${noun}</i>` : html`<bdi>${name.replace(/[\p{Cc}\p{Bidi_Control}]/gu, "\ufffd")}</bdi>`;

const formatted = (time: string, zone: string, format: string): string =>
  DateTime.fromISO(time, { zone, locale: "en-US" }).toFormat(format);

export const timeText = (time: string, zone: string): string => formatted(time, zone, "d MMM yyyy, HH:mm:ss");

/** The offset tells apart the two hours that have one name when the clocks go back. */
const STEP_FORMATS: Readonly<Record<Unit, Record<"axis" | "full", string>>> = {
  minute: { axis: "HH:mm", full: "d MMM yyyy, HH:mm ZZZZ" },
  hour: { axis: "d MMM HH:mm", full: "d MMM yyyy, HH:mm ZZZZ" },
  day: { axis: "d MMM", full: "ccc d MMM yyyy" },
  week: { axis: "d MMM yyyy", full: "'Week of' d MMM yyyy" },
  month: { axis: "MMM yyyy", full: "MMMM yyyy" },
  year: { axis: "yyyy", full: "yyyy" },
};

export const stepText = (start: string, zone: string, unit: Unit, form: "axis" | "full"): string =>
  formatted(start, zone, STEP_FORMATS[unit][form]);
