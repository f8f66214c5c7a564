/** Parses the times and time zones that users give, and splits the ledger into months, days or hours. */
import { DateTime, IANAZone } from "luxon";
import { RuntimeError } from "../errors.ts";
import type { Filter, LedgerReader } from "../store/ledger-reader.ts";

const invalid = (problem: string, remedy: string): RuntimeError =>
  new RuntimeError({ code: "invalid_value", problem, remedy });

/** `local` is this machine's zone. */
export function resolveZone(name: string): string {
  const zone = name === "local" ? DateTime.local().zoneName : name;
  if (IANAZone.isValidZone(zone)) return zone;
  throw invalid(`There is no time zone ${JSON.stringify(name)}.`, "Give one such as Europe/Paris, UTC or local.");
}

export const toEntryTime = (time: DateTime): string => time.toUTC().toISO() as string;

export function parseEndTime(endedAt: string, zone: string): DateTime {
  const time = DateTime.fromISO(endedAt, { zone });
  if (time.isValid) return time;
  throw invalid(`An entry ends at ${JSON.stringify(endedAt)}, which is no time.`, "Run `runtime audit verify`.");
}

/** Parses --since or --until. A day or a month is included whole, at either end. */
export function parseBound(text: string, end: "since" | "until", zone: string, prefix: string = "--"): string {
  const time = DateTime.fromISO(text.trim().replace(" ", "T"), { zone });
  if (!/^\d{4}-\d\d/.test(text.trim()) || !time.isValid)
    throw invalid(
      `${prefix}${end} ${JSON.stringify(text)} is no date.`,
      "Write it as 2026-07-01, or as 2026-07-01T09:30.",
    );
  const span = text.trim().length === 7 ? "month" : text.trim().length === 10 ? "day" : undefined;
  const bound = end === "until" && span !== undefined ? time.endOf(span).plus(1) : time;
  return bound.toUTC().year > 9999 ? "9999-12-31T23:59:59.999Z" : toEntryTime(bound);
}

export interface LedgerSpan {
  /** When the month, day or hour begins, in the zone asked for. */
  readonly start: DateTime;
  readonly filter: Filter & { readonly since: string; readonly until: string };
}

/** Each month, day or hour that has any entries, with a filter for those. */
export async function* splitByTime(
  ledger: LedgerReader,
  filter: Filter,
  unit: "month" | "day" | "hour",
  zone: string,
): AsyncGenerator<LedgerSpan> {
  for (let first = await ledger.firstTime(filter); first !== undefined; ) {
    const time = parseEndTime(first, zone);
    const end = toEntryTime(time.endOf(unit).plus(1));
    const until = filter.until !== undefined && filter.until < end ? filter.until : end;
    yield { start: time.startOf(unit), filter: { ...filter, since: first, until } };
    first = await ledger.firstTime({ ...filter, since: end });
  }
}
