/** Numbers as spreadsheets write them. One decimal mark holds for a whole file. */
import { parseUsd } from "../../usage/money.ts";
import type { RawCell } from "./columns.ts";

export const DECIMAL_MARKS = ["point", "comma"] as const;
export type DecimalMark = (typeof DECIMAL_MARKS)[number];

const numberWith = (mark: string, group: string): RegExp =>
  new RegExp(
    `^(?=${mark}?\\d)(\\d*|[1-9]\\d{0,2}(?:[${group}\\s'’]\\d{2,3})*[${group}\\s'’]\\d{3})(?:${mark}(\\d*))?(?:e([+-]?\\d{1,4}))?$`,
    "i",
  );
const NUMBER: Readonly<Record<DecimalMark, RegExp>> = { point: numberWith("\\.", ","), comma: numberWith(",", ".") };
const DOLLARS: RegExp = /\s*(?:US\s?\$|\$\s?US|USD|\$)\s*/i;
const BLANK: RegExp = /^(?:\$?\s*[-–—]+\s*\$?|n\/?a|null|none|nan)?$/i;

export const isBlank = (cell: RawCell | undefined): boolean =>
  cell === undefined || (typeof cell === "string" && BLANK.test(cell));

/** The value is `digits` × 10^-`decimals`. */
function parseDigits(cell: RawCell, mark: DecimalMark): { digits: string; decimals: number } | undefined {
  const [, whole, fraction = "", exponent = "0"] =
    NUMBER[typeof cell === "number" ? "point" : mark].exec(String(cell)) ?? [];
  if (whole === undefined) return undefined;
  return { digits: whole.replace(/\D/g, "") + fraction, decimals: fraction.length - Number(exponent) };
}

/** Also undefined for a number such as 1.23E+06, whose last digits a spreadsheet has dropped. */
export function parseInteger(cell: RawCell, mark: DecimalMark): bigint | undefined {
  const number = parseDigits(cell, mark);
  if (number === undefined || number.decimals < 0) return undefined;
  const [digits, scale] = [BigInt(number.digits), 10n ** BigInt(number.decimals)];
  return digits % scale === 0n ? digits / scale : undefined;
}

export interface ParsedAmount {
  readonly picoUsd: bigint;
  readonly decimals: number;
  /** How many digits it shows, from the first that is not zero. */
  readonly significant: number;
  /** In a spreadsheet's scientific format, which keeps three digits whatever the other cells keep. */
  readonly isShortened: boolean;
}

export function parseAmount(cell: RawCell, mark: DecimalMark): ParsedAmount | undefined {
  const text = String(cell).replace(DOLLARS, "");
  const unsigned = text.replace(/^\((.*)\)$|^[-−](.*)$|^(.*)-$/, "$1$2$3");
  const number = parseDigits(unsigned, typeof cell === "number" ? "point" : mark);
  if (number === undefined) return undefined;
  // OpenAI writes a zero as 0E-6176.
  const size = /[1-9]/.test(number.digits) ? parseUsd(`${number.digits}e${-number.decimals}`) : 0n;
  if (size === undefined) return undefined;
  return {
    picoUsd: unsigned === text ? size : -size,
    decimals: number.decimals,
    significant: number.digits.replace(/^0+/, "").length,
    isShortened: /^\d[.,]\d\dE-\d\d$/.test(unsigned),
  };
}

/**
 * Each amount's largest rounding error: half a unit of the last digit that the file keeps. Trailing zeros get dropped,
 * so the precision is inferred from the whole column, as a number of decimals or of significant digits.
 */
export function inferRounding(column: readonly ParsedAmount[]): (amount: ParsedAmount) => bigint {
  const most = (pick: (amount: ParsedAmount) => number, least: number): number =>
    column.reduce((found, amount) => Math.max(found, pick(amount)), least);
  // Nobody rounds a bill to less than cents, and a column of plain zeros is no sign that it was rounded at all.
  if (column.every((amount) => amount.picoUsd === 0n && amount.decimals < 2)) return () => 0n;
  const decimals = most((amount) => amount.decimals, 2);
  // Past 15 digits, a float holds only noise.
  const significant = Math.min(
    15,
    most((amount) => amount.significant, 6),
  );
  return (amount) => {
    const bySignificance = amount.picoUsd === 0n ? decimals : amount.decimals + significant - amount.significant;
    const kept = amount.isShortened ? amount.decimals : Math.max(2, Math.min(decimals, bySignificance));
    return kept >= 12 ? 0n : 5n * 10n ** BigInt(11 - kept);
  };
}
