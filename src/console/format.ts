/** Figures as the console shows them. Money stays exact up to here. */
import { roundedUsdText, toDollars } from "../usage/money.ts";

const PICO_DIGITS: number = 12;

const COMPACT: Intl.NumberFormat = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 1 });
const SHARE: Intl.NumberFormat = new Intl.NumberFormat("en-US", { style: "percent", maximumFractionDigits: 1 });
const MOMENT: Intl.DateTimeFormat = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });

export const formatUsd = (picoUsd: string | null): string => (picoUsd === "0" ? "$0" : roundedUsdText(picoUsd));

/** A part with as many decimals as its whole needs, and one more, so that a column of parts lines up. */
export function formatUsdPart(picoUsd: string, wholePicoUsd: string): string {
  const decimals = Math.min(Math.max(PICO_DIGITS + 4 - wholePicoUsd.length, 2), PICO_DIGITS);
  const unit = 10n ** BigInt(PICO_DIGITS - decimals);
  const [whole, fraction = ""] = toDollars(((BigInt(picoUsd) + unit / 2n) / unit) * unit).split(".");
  return `$${whole}.${fraction.padEnd(decimals, "0")}`;
}

export const formatCompact = (count: number): string => COMPACT.format(count);

export const formatShare = (part: number, whole: number): string => (whole === 0 ? "–" : SHARE.format(part / whole));

/** In the browser's time zone. */
export const formatMoment = (time: string): string => MOMENT.format(new Date(time));

export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Number(ms.toFixed(1))} ms`;
  if (ms < 120_000) return `${Number((ms / 1000).toFixed(1))} s`;
  return `${Number((ms / 60_000).toFixed(1))} min`;
}

/** Round values from zero up to at least `most`, for an axis. */
export function axisTicks(most: number, maxSteps: number = 4): number[] {
  const power = 10 ** Math.max(Math.floor(Math.log10(Math.max(most, 1) / maxSteps)), 0);
  const step = power * ([1, 2, 5].find((factor) => factor * power * maxSteps >= most) ?? 10);
  return Array.from({ length: Math.max(Math.ceil(most / step), 1) + 1 }, (_, index) => index * step);
}

/** An axis has round amounts, which need no more digits than they have. */
export const formatUsdTick = (picoUsd: number): string => `$${toDollars(BigInt(picoUsd)).replace(/\.\d$/, "$&0")}`;

export const toPercent = (size: number, whole: number): string => `${whole === 0 ? 0 : (100 * size) / whole}%`;
