/** Dates and times as exports and spreadsheets write them. One order of day and month holds for a whole file. */
import { DateTime, FixedOffsetZone, Info, type Zone } from "luxon";
import type { RawCell } from "./columns.ts";

export const DATE_ORDERS = ["dmy", "mdy"] as const;
export type DateOrder = (typeof DATE_ORDERS)[number];

/** A parsed date or time: it begins at `ms`, and lasts one `unit`. */
export interface Moment {
  readonly ms: number;
  readonly unit: "month" | "day" | "minute" | "second";
  readonly zone: Zone;
}

const MONTHS: readonly string[] = Info.months("long", { locale: "en" }).map((month) => month.toLowerCase());
const WEEKDAY: RegExp = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+/i;
const CLOCK: RegExp =
  /(?:T|,?\s+(?:at\s+)?)(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*([ap]m)?\s*(Z|UTC|GMT)?\s*([+-]\d\d(?::?\d\d)?)?$/i;
const DAY_MS: number = 86_400_000;
/** A spreadsheet counts days from 30 December 1899. */
const SERIAL_OF_1970: number = 25_569;

function parseMonth(word: string): number {
  if (/^\d+$/.test(word)) return Number(word);
  return word.length < 3 ? 0 : MONTHS.findIndex((month) => month.startsWith(word.toLowerCase())) + 1;
}

/** Returns year, month and day. The day is absent if the text names only a month. */
function parseDate(text: string, order: DateOrder): [string, string, string?] | undefined {
  const [first = "", second = "", third, ...rest] = text
    .replace(/^(\d{4})(\d\d)(\d\d)$/, "$1-$2-$3")
    .split(/[-/.,\s]+/)
    .filter(Boolean);
  if (rest.length > 0) return undefined;
  if (/^\d{4}$/.test(first)) return [first, second, third];
  if (third === undefined) return /^\d{4}$/.test(second) ? [second, first] : undefined;
  const year = third.length === 2 ? `20${third}` : third;
  const isMonthFirst = /\D/.test(first) || (!/\D/.test(second) && order === "mdy");
  return isMonthFirst ? [year, first, second] : [year, second, first];
}

/** Returns a parser of dates and times. A cell that names no time zone is read in `zoneName`. */
export function momentReader(zoneName: string): (cell: RawCell, order: DateOrder) => Moment | undefined {
  const local = Info.normalizeZone(zoneName);
  // Working out a zone's offset is slow, and many rows share an hour.
  const hours = new Map<string, number>();
  const hourStartMs = (zone: Zone, year: number, month: number, day: number, hour: number): number => {
    const key = `${zone.name} ${year} ${month} ${day} ${hour}`;
    if (!hours.has(key)) {
      const isDate = [year, month, day].every(Number.isInteger) && year >= 1970 && year < 9999;
      hours.set(key, isDate ? DateTime.fromObject({ year, month, day, hour }, { zone }).toMillis() : Number.NaN);
    }
    return hours.get(key) as number;
  };

  return function read(cell, order): Moment | undefined {
    const text = String(cell).replace(WEEKDAY, "");
    if (/^\d{10}(?:[.,]\d+)?$|^\d{13}$/.test(text))
      return { ms: Number(text.replace(",", ".")) * (/^\d{13}/.test(text) ? 1 : 1000), unit: "second", zone: local };
    if (/^[4-6]\d{4}(?:[.,]\d+)?$/.test(text)) {
      const ms = Math.round(((Number(text.replace(",", ".")) - SERIAL_OF_1970) * DAY_MS) / 1000) * 1000;
      return read(new Date(ms).toISOString().slice(0, text.length > 5 ? -1 : 10), order);
    }
    const [clock = "", hour = "0", minute = "0", second, half, utc, offset] = CLOCK.exec(text) ?? [];
    const date = parseDate(text.slice(0, text.length - clock.length), order);
    const seconds = Number(second?.replace(",", ".") ?? 0);
    if (date === undefined || Number(minute) > 59 || seconds >= 61 || (half && Number(hour) > 12)) return undefined;
    const specifier = `UTC${offset?.replace(/(\d\d)(\d\d)$/, "$1:$2") ?? ""}`;
    const zone = utc || offset ? FixedOffsetZone.parseSpecifier(specifier) : local;
    const [year, month, day] = date;
    const hour24 = half ? (Number(hour) % 12) + (/p/i.test(half) ? 12 : 0) : Number(hour);
    const start = hourStartMs(zone, Number(year), parseMonth(month), Number(day ?? 1), hour24);
    const unit = second ? "second" : clock ? "minute" : day ? "day" : "month";
    return Number.isNaN(start) ? undefined : { ms: start + Number(minute) * 60_000 + seconds * 1000, unit, zone };
  };
}

/** Finds the hour, day or month that contains a time. Results are cached, since many rows share one. */
export function spanReader(unit: "hour" | "day" | "month"): (ms: number, zone: Zone | string) => Interval {
  const spans = new Map<string, Interval>();
  return (ms, zone) => {
    // Every zone's UTC offset is a multiple of 15 minutes.
    const key = `${typeof zone === "string" ? zone : zone.name} ${Math.floor(ms / 900_000)}`;
    if (!spans.has(key)) {
      const time = DateTime.fromMillis(ms, { zone });
      spans.set(key, { startMs: time.startOf(unit).toMillis(), endMs: time.endOf(unit).toMillis() + 1 });
    }
    return spans.get(key) as Interval;
  };
}

/** The end is exclusive. Either bound may be infinite. */
export interface Interval {
  readonly startMs: number;
  readonly endMs: number;
}

export const ALWAYS: Interval = { startMs: Number.NEGATIVE_INFINITY, endMs: Number.POSITIVE_INFINITY };

export const overlaps = (a: Interval, b: Interval): boolean => a.startMs < b.endMs && b.startMs < a.endMs;

export const cover = (intervals: readonly Interval[]): Interval => ({
  startMs: intervals.reduce((first, { startMs }) => Math.min(first, startMs), ALWAYS.endMs),
  endMs: intervals.reduce((last, { endMs }) => Math.max(last, endMs), ALWAYS.startMs),
});

export const toIso = (ms: number): string | undefined => (Number.isFinite(ms) ? new Date(ms).toISOString() : undefined);
