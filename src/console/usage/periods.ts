/** Days are in UTC, as they are for budgets and statements, and are written as YYYY-MM-DD. */
import type { NamedSums } from "../../audit/daily/read.ts";

const DAY_MS: number = 86_400_000;
/** Enough to show three months by day, and few enough for the columns to fit on a phone. */
const MAX_DAYS: number = 93;

export const PERIOD_NAMES = {
  week: "Last 7 days",
  "30-days": "Last 30 days",
  month: "This month",
  "last-month": "Last month",
  year: "Last 12 months",
  all: "All time",
} as const;
export type PeriodName = keyof typeof PERIOD_NAMES;

export interface DayRange {
  readonly since?: string;
  readonly until: string;
}

const toDay = (ms: number): string => new Date(ms).toISOString().slice(0, 10);
const addDays = (day: string, days: number): string => toDay(Date.parse(day) + days * DAY_MS);

function startOfMonth(day: string, months: number): string {
  const date = new Date(day);
  return toDay(Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + months));
}

export function findDayRange(period: PeriodName, today: string): DayRange {
  const ranges: Record<PeriodName, DayRange> = {
    week: { since: addDays(today, -6), until: today },
    "30-days": { since: addDays(today, -29), until: today },
    month: { since: startOfMonth(today, 0), until: today },
    "last-month": { since: startOfMonth(today, -1), until: addDays(startOfMonth(today, 0), -1) },
    year: { since: startOfMonth(today, -11), until: today },
    all: { until: today },
  };
  return ranges[period];
}

export interface TimeColumn {
  readonly label: string;
  readonly days: readonly NamedSums[];
}

/** A column for each day of the range, or for each month of a long one. Those without entries are there too. */
export function toTimeColumns(days: readonly NamedSums[], { since, until }: DayRange): TimeColumn[] {
  const first = since ?? days[0]?.name ?? until;
  const isByMonth = Date.parse(until) - Date.parse(first) >= MAX_DAYS * DAY_MS;
  const style = isByMonth ? ({ year: "numeric" } as const) : ({ day: "numeric" } as const);
  const format = new Intl.DateTimeFormat("en-GB", { ...style, month: "short", timeZone: "UTC" });
  const columns: TimeColumn[] = [];
  for (let start = first; start <= until; start = isByMonth ? startOfMonth(start, 1) : addDays(start, 1)) {
    const prefix = isByMonth ? start.slice(0, 7) : start;
    columns.push({ label: format.format(new Date(start)), days: days.filter(({ name }) => name?.startsWith(prefix)) });
  }
  return columns;
}
