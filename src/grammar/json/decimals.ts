/** Ranges of numbers as regular expressions over their digits. Amounts are counted in units of the last place. */

/** The shortest decimal that reads back as `value`, which is `digits` times ten to the `exponent`. */
function toDecimal(value: number): { digits: bigint; exponent: number } {
  const [mantissa = "", power = ""] = value.toExponential().split("e");
  const [whole = "", fraction = ""] = mantissa.split(".");
  return { digits: BigInt(whole + fraction), exponent: Number(power) - fraction.length };
}

export const placesIn = (value: number): number => Math.max(0, -toDecimal(value).exponent);

function unitsRoundedUp(value: number, places: number): bigint {
  const { digits, exponent } = toDecimal(value);
  if (exponent + places >= 0) return digits * 10n ** BigInt(exponent + places);
  const divisor = 10n ** BigInt(-exponent - places);
  return digits / divisor + (digits % divisor > 0n ? 1n : 0n);
}

/** Parsing keeps order, so a decimal between the two bounds' decimals parses to a double between the bounds. */
export function decimalsBetween(min: number, max: number, places: number): string | undefined {
  const [low, high] = [unitsRoundedUp(min, places), -unitsRoundedUp(-max, places)];
  if (low > high) return undefined;
  const signs = [
    ...(low < 0n ? [`-(${magnitudes(high < 0n ? -high : 1n, -low, places)})`] : []),
    ...(high >= 0n ? [magnitudes(low > 0n ? low : 0n, high, places)] : []),
  ];
  return signs.join("|");
}

function magnitudes(low: bigint, high: bigint, places: number): string {
  const [from, to] = [String(low).padStart(places + 1, "0"), String(high).padStart(places + 1, "0")];
  if (from.length === to.length) return digitsBetween(from, to, places);
  const [shortest, longest] = [from.length - places, to.length - places];
  const fraction = places === 0 ? "" : String.raw`(\.\d{1,${places}})?`;
  return [
    digitsBetween(from, "9".repeat(from.length), places),
    ...(longest - shortest > 1 ? [String.raw`[1-9]\d{${shortest},${longest - 2}}${fraction}`] : []),
    digitsBetween("1".padEnd(to.length, "0"), to, places),
  ].join("|");
}

/** `from` and `to` have one length, and their last `places` digits follow the point. Trailing zeros are optional. */
function digitsBetween(from: string, to: string, places: number): string {
  if (from === "") return "";
  const point = from.length === places ? String.raw`\.` : "";
  if (/^0+$/.test(from) && /^9+$/.test(to)) {
    if (from.length < places) return String.raw`\d{0,${from.length}}`;
    return String.raw`\d{${from.length - places}}${places === 0 ? "" : String.raw`(\.\d{1,${places}})?`}`;
  }
  const [low, high] = [Number(from.charAt(0)), Number(to.charAt(0))];
  const [zeros, nines] = ["0".repeat(from.length - 1), "9".repeat(from.length - 1)];
  const choices =
    low === high
      ? [low + digitsBetween(from.slice(1), to.slice(1), places)]
      : [
          low + digitsBetween(from.slice(1), nines, places),
          ...(high - low > 1 ? [`[${low + 1}-${high - 1}]${digitsBetween(zeros, nines, places)}`] : []),
          high + digitsBetween(zeros, to.slice(1), places),
        ];
  const mayStop = from.length <= places && /^0+$/.test(from);
  const next = `${point}(${choices.join("|")})`;
  return mayStop ? `(${next})?` : next;
}
