/** Whether a file's rows are requests or totals, and the time that each is about. */
import { badFile, type RawCell, type RawFile, type RawRow } from "./columns.ts";
import { detectConvention } from "./convention.ts";
import { isBlank } from "./numbers.ts";
import { ALWAYS, DATE_ORDERS, type DateOrder, type Interval, type Moment, momentReader, spanReader } from "./times.ts";

/** What one row covers. A `period` is the row's own start and end, or else the whole selection. */
export const GRAINS = ["request", "hour", "day", "month", "period"] as const;
export type Grain = (typeof GRAINS)[number];

interface Times {
  readonly start: Moment | undefined;
  readonly end: Moment | undefined;
}

interface Options {
  readonly zone: string;
  readonly dates?: DateOrder;
  readonly per?: Grain;
}

type Spans = Readonly<Record<"hour" | "day" | "month", ReturnType<typeof spanReader>>>;

function parseMoments(source: RawFile, { zone, dates }: Options): Times[] {
  const saysUtc = [...(source.columns.get("time") ?? [])].some((name) => /utc/i.test(name));
  const read = momentReader(saysUtc ? "UTC" : zone);
  const order =
    dates ??
    detectConvention(source, {
      flag: "--dates",
      ways: DATE_ORDERS,
      fields: ["time", "end"],
      read: (cell, way) => read(cell, way)?.ms,
    });
  const parseMoment = ({ place }: RawRow, field: "time" | "end", cell: RawCell | undefined): Moment | undefined => {
    if (isBlank(cell)) return undefined;
    const moment = read(cell as RawCell, order);
    if (moment !== undefined) return moment;
    throw badFile(
      `The ${field} on ${place}, ${JSON.stringify(cell)}, is no date or time.`,
      `Write it as 2026-07-01 or 2026-07-01T09:30:00Z, or check --dates, or name another column with --columns ${field}=NAME.`,
    );
  };
  return source.rows.map((row) => {
    const { time = "", clock = "", end } = row.cells;
    const isSplit = /^\d\d?:\d\d/.test(String(clock)) && /^[^:]+$/.test(String(time));
    return { start: parseMoment(row, "time", isSplit ? `${time} ${clock}` : time), end: parseMoment(row, "end", end) };
  });
}

function detectGrain({ rows, columns }: RawFile, times: readonly Times[], spans: Spans): Grain {
  if (!columns.has("requests") && rows.some(({ cells }) => !isBlank(cells.id))) return "request";
  const starts = times.flatMap(({ start }) => start ?? []);
  if (starts.length === 0) return columns.has("requests") ? "period" : "request";
  const isBucket = ({ start, end }: Times): boolean =>
    start !== undefined &&
    end !== undefined &&
    (columns.has("requests") || (start.ms % 60_000 === 0 && end.ms - start.ms >= 3_599_000) || end.unit === "day");
  if (times.every(isBucket)) return "period";
  if (starts.every(({ unit }) => unit === "month")) return "month";
  const unit = (["day", "hour"] as const).find((each) =>
    starts.every(({ ms, zone }) => spans[each](ms, zone).startMs === ms),
  );
  return unit ?? "request";
}

export function parseRowTimes(source: RawFile, options: Options): { per: Grain; intervals: Interval[] } {
  const spans: Spans = { hour: spanReader("hour"), day: spanReader("day"), month: spanReader("month") };
  const times = parseMoments(source, options);
  const per = options.per ?? detectGrain(source, times, spans);
  const toInterval = ({ ms, unit, zone }: Moment): Interval =>
    unit === "day" || unit === "month"
      ? spans[unit](ms, zone)
      : { startMs: ms, endMs: ms + (unit === "minute" ? 60_000 : 1) };
  // A bare date as an end is the last day, unless the next row begins on it.
  const starts = new Set(per === "period" ? times.map(({ start }) => start?.ms) : []);
  const isChained =
    per === "period" && times.some(({ start, end }) => end && end.ms !== start?.ms && starts.has(end.ms));
  const hasTimes = times.some(({ start, end }) => start ?? end);

  const intervals = times.map(({ start, end }, index): Interval => {
    const { place, cells } = source.rows[index] as RawRow;
    const moment = end ?? start;
    if (per === "request" && moment !== undefined) return toInterval(moment);
    if (per === "request" ? !hasTimes || !isBlank(cells.id) : per === "period" && !hasTimes) return ALWAYS;
    if (start === undefined)
      throw badFile(`There is no time on ${place}.`, "Fill it in, or remove the row if it is a total.");
    if (per !== "period") return spans[per as keyof Spans](start.ms, start.zone);
    // An end such as 23:59:59 stands for the midnight after it.
    const isDate = end !== undefined && (end.unit === "day" || end.unit === "month") && !isChained;
    const endMs =
      end &&
      (isDate ? toInterval(end).endMs : end.ms % 60_000 >= 59_000 ? Math.ceil(end.ms / 60_000) * 60_000 : end.ms);
    if (endMs === undefined || endMs <= start.ms)
      throw badFile(`The period on ${place} has no end after its start.`, "Say what a row covers, as in --per day.");
    return { startMs: start.ms, endMs };
  });
  return { per, intervals };
}
