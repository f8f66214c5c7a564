/** Parses a usage file into rows, each with its figures in the ledger's terms and the time that it covers. */
import { badFile, COUNTED, type ColumnNames, type Field, type RawCell, type RawFile, type RawRow } from "./columns.ts";
import { detectConvention } from "./convention.ts";
import { COUNTS, type FileFigures, type Measure, sumRows } from "./figures.ts";
import {
  DECIMAL_MARKS,
  type DecimalMark,
  inferRounding,
  isBlank,
  type ParsedAmount,
  parseAmount,
  parseInteger,
} from "./numbers.ts";
import { readSource } from "./read-file.ts";
import { type Grain, parseRowTimes } from "./row-times.ts";
import type { DateOrder, Interval } from "./times.ts";

/** An undefined option is detected from the file. */
export interface ParseOptions {
  readonly zone: string;
  readonly columns?: ColumnNames;
  readonly decimal?: DecimalMark;
  readonly dates?: DateOrder;
  readonly per?: Grain;
}

export interface Row extends FileFigures, Interval {
  readonly place: string;
  readonly id: string | undefined;
  readonly model: string | undefined;
}

export interface UsageFile extends Omit<RawFile, "rows"> {
  readonly rows: readonly Row[];
  readonly per: Grain;
  readonly measures: readonly Measure[];
}

/** A row's counts are added up, and the sum must stay exact in a double. */
const MAX_COUNT: number = 1e15;

const cellText = (cell: RawCell | undefined): string | undefined => (isBlank(cell) ? undefined : String(cell));

function parseFigures(source: RawFile, given: DecimalMark | undefined): FileFigures[] {
  const mark =
    given ??
    detectConvention(source, {
      flag: "--decimal",
      ways: DECIMAL_MARKS,
      fields: ["cost" as const, ...COUNTED].filter((field) => source.columns.has(field)),
      read: (cell, way, field) => (field === "cost" ? parseAmount(cell, way)?.picoUsd : parseInteger(cell, way)),
    });
  const unreadable = ({ place, cells }: RawRow, field: Field, wanted: string): Error =>
    badFile(
      `The ${field} on ${place}, ${JSON.stringify(cells[field])}, is not ${wanted}, written in full with a decimal ${mark}.`,
      `Mend it, or check --decimal, or leave the column out with --columns ${field}=.`,
    );
  const whole = (row: RawRow, field: Field): bigint | undefined => {
    if (isBlank(row.cells[field])) return undefined;
    const value = parseInteger(row.cells[field] as RawCell, mark);
    if (value === undefined) throw unreadable(row, field, "a whole number");
    return value;
  };
  const amounts = source.rows.map((row): ParsedAmount | undefined => {
    const { cost, currency, cost_pico_usd } = row.cells;
    if (isBlank(cost) || !isBlank(cost_pico_usd)) return undefined;
    if (!isBlank(currency) && !/^(?:usd|(?:us)?\$)$/i.test(String(currency)))
      throw badFile(
        `The cost on ${row.place} is in ${JSON.stringify(currency)}, and the ledger is in US dollars.`,
        "Convert it, or compare tokens alone with --columns cost=.",
      );
    const amount = parseAmount(cost as RawCell, mark);
    if (amount === undefined) throw unreadable(row, "cost", "an amount of US dollars");
    return amount;
  });
  const roundingError = inferRounding(amounts.filter((amount) => amount !== undefined));

  return source.rows.map((row, index) => {
    const count = (field: Field): number => {
      const value = Number(whole(row, field) ?? 0);
      if (value <= MAX_COUNT) return value;
      throw badFile(`The ${field} on ${row.place} is too large to be a count.`, "Check which column it is in.");
    };
    const [amount, cached] = [amounts[index], count("cached")];
    const cost = amount?.picoUsd ?? whole(row, "cost_pico_usd");
    const written = count("cache_write") || count("cache_write_5m") + count("cache_write_1h");
    const input = row.cells.input === undefined ? count("uncached") + cached + written : count("input");
    return {
      requests: count("requests"),
      input,
      cached,
      output: count("output"),
      reasoning: count("reasoning"),
      // A log may mix several APIs' replies, and the Messages API reports no total.
      total: row.cells.total === undefined ? input + count("output") : count("total"),
      cost: cost ?? 0n,
      unpriced: cost === undefined ? 1 : 0,
      slackPicoUsd: amount === undefined ? 0n : roundingError(amount),
    };
  });
}

/** Whether the last row is a total: it lacks the other rows' labels, and holds their sums. */
function endsInTotal({ rows }: RawFile, figures: readonly FileFigures[]): boolean {
  const hasLabel = ({ cells }: RawRow): boolean => ![cells.id, cells.time, cells.model].every(isBlank);
  const [first, last, total] = [rows[0], rows.at(-1), figures.at(-1)];
  if (!first || !last || !total || !hasLabel(first) || hasLabel(last)) return false;
  const sum = sumRows(figures.slice(0, -1));
  const gap = total.cost > sum.cost ? total.cost - sum.cost : sum.cost - total.cost;
  return (
    COUNTS.every((count) => total[count] === 0 || total[count] === sum[count]) &&
    (total.unpriced > 0 || gap <= sum.slackPicoUsd + total.slackPicoUsd)
  );
}

/** Our own exports have credits and corrections, which are no usage. */
function skipAdjustments(file: RawFile): RawFile {
  const isAdjustment = ({ cells }: RawRow): boolean => cells.kind === "adjustment";
  file.columns.delete("kind");
  const skipped = [...file.skipped, ...file.rows.filter(isAdjustment).map(({ place }) => place)];
  return { ...file, skipped, rows: file.rows.filter((row) => !isAdjustment(row)) };
}

export async function readUsageFile(path: string, reading: ParseOptions): Promise<UsageFile> {
  const source = skipAdjustments(await readSource(path, reading.columns ?? {}));
  const figures = parseFigures(source, reading.decimal);
  if (endsInTotal(source, figures)) source.skipped.push((source.rows.pop() as RawRow).place);
  const { per, intervals } = parseRowTimes(source, reading);
  const rows = source.rows.map(({ place, cells }, index) =>
    Object.assign(figures[index] as FileFigures, intervals[index], {
      place,
      id: cellText(cells.id),
      model: cellText(cells.model),
    }),
  );
  const has = (field: Field): boolean => source.columns.has(field);
  const measures = [...COUNTS, "cost" as const].filter((measure) =>
    measure === "requests" && per === "request"
      ? false
      : has(measure) || (measure === "input" && has("uncached")) || (measure === "cost" && has("cost_pico_usd")),
  );
  if (measures.length === 0 && rows.length > 0)
    throw badFile(`${path} has no tokens or cost to compare.`, "Name its columns with --columns.");
  return { ...source, rows, per, measures };
}
