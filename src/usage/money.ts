/** Money is a whole number of picodollars, 10^-12 of a US dollar. It is never held in a float. */
const PICO_DIGITS: number = 12;
const DECIMAL: RegExp = /^(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d{1,3}))?$/i;

/**
 * Parses decimal dollars and divides by 10^`perDigits`, rounding half up to a picodollar. Costs are rounded nowhere
 * else. Undefined if the input is negative or not a number.
 */
export function parseUsd(dollars: string | number, perDigits: number = 0): bigint | undefined {
  const match = DECIMAL.exec(String(dollars).trim());
  if (match === null) return undefined;
  const [, whole, fraction = "", exponent = "0"] = match;
  const digits = BigInt(whole + fraction);
  const shift = PICO_DIGITS - perDigits + Number(exponent) - fraction.length;
  const scale = 10n ** BigInt(Math.abs(shift));
  return shift >= 0 ? digits * scale : (digits + scale / 2n) / scale;
}

/** Exact dollars, with no currency sign and no trailing zeros. */
export function toDollars(picoUsd: bigint): string {
  const digits = (picoUsd < 0n ? -picoUsd : picoUsd).toString().padStart(PICO_DIGITS + 1, "0");
  const decimal = `${digits.slice(0, -PICO_DIGITS)}.${digits.slice(-PICO_DIGITS)}`.replace(/\.?0+$/, "");
  return picoUsd < 0n ? `-${decimal}` : decimal;
}

/** For display: exact, with at least two decimals. */
export function usdText(picoUsd: bigint | string | null): string {
  if (picoUsd === null) return "unpriced";
  const [whole = "", fraction = ""] = toDollars(BigInt(picoUsd)).split(".");
  return `${whole.replace(/^(-?)/, "$1$$")}.${fraction.padEnd(2, "0")}`;
}

/** Rounds to cents, or to three digits if that is more precise. A string is rounded as a decimal, not as a float. */
const ROUNDING: Intl.NumberFormatOptions = {
  style: "currency",
  currency: "USD",
  minimumFractionDigits: 2,
  maximumFractionDigits: 2,
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
  roundingPriority: "morePrecision",
};

/** Made at first use, since loading the locale would slow every command's start. */
let rounded: Intl.NumberFormat | undefined;

export function roundedUsdText(picoUsd: bigint | string | null): string {
  rounded ??= new Intl.NumberFormat("en-US", ROUNDING);
  return picoUsd === null ? "unpriced" : rounded.format(toDollars(BigInt(picoUsd)) as `${number}`);
}

const CENT_PICO_USD: bigint = 10n ** 10n;

/** For display: half a cent is rounded away from zero. */
export const roundToCents = (picoUsd: bigint): bigint =>
  ((picoUsd + (picoUsd < 0n ? -CENT_PICO_USD : CENT_PICO_USD) / 2n) / CENT_PICO_USD) * CENT_PICO_USD;

export const centsText = (picoUsd: bigint): string =>
  usdText(roundToCents(picoUsd)).replace(/\d(?=(?:\d{3})+\.)/g, "$&,");

/** Null if any part has no price, since a partial sum would be mistaken for the total. */
export const totalCost = (costs: readonly (bigint | string | null)[]): bigint | null =>
  costs.reduce<bigint | null>((sum, cost) => (sum === null || cost === null ? null : sum + BigInt(cost)), 0n);
