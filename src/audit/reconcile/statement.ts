/** Parses a usage file into rows, each with its figures in the ledger's terms and the time that it covers. */
import { badFile, type Cell, COUNTED, type Field, type Named, type Source, type SourceRow } from "./columns.ts";
import { wayOf } from "./convention.ts";
import { COUNTS, type Measure, type Stated, sumOf } from "./figures.ts";
import { type Amount, amountOf, DECIMAL_MARKS, type DecimalMark, isBlank, roundingOf, wholeOf } from "./numbers.ts";
import { readSource } from "./read-file.ts";
import { type Grain, timesOf } from "./row-times.ts";
import type { DateOrder, Interval } from "./times.ts";

/** An undefined option is detected from the file. */
export interface Reading {
  readonly zone: string;
  readonly columns?: Named;
  readonly decimal?: DecimalMark;
  readonly dates?: DateOrder;
  readonly per?: Grain;
}

export interface Row extends Stated, Interval {
  readonly place: string;
  readonly id: string | undefined;
  readonly model: string | undefined;
}

export interface Statement extends Omit<Source, "rows"> {
  readonly rows: readonly Row[];
  readonly per: Grain;
  readonly measures: readonly Measure[];
}

/** A row's counts are added up, and the sum must stay exact in a double. */
const MAX_COUNT: number = 1e15;

const textOf = (cell: Cell | undefined): string | undefined => (isBlank(cell) ? undefined : String(cell));

function figuresOf(source: Source, given: DecimalMark | undefined): Stated[] {
  const mark =
    given ??
    wayOf(source, {
      flag: "--decimal",
      ways: DECIMAL_MARKS,
      fields: ["cost" as const, ...COUNTED].filter((field) => source.columns.has(field)),
      read: (cell, way, field) => (field === "cost" ? amountOf(cell, way)?.picoUsd : wholeOf(cell, way)),
    });
  const unreadable = ({ place, cells }: SourceRow, field: Field, wanted: string): Error =>
    badFile(
      `The ${field} on ${place}, ${JSON.stringify(cells[field])}, is not ${wanted}, written in full with a decimal ${mark}.`,
      `Mend it, or check --decimal, or leave the column out with --columns ${field}=.`,
    );
  const whole = (row: SourceRow, field: Field): bigint | undefined => {
    if (isBlank(row.cells[field])) return undefined;
    const value = wholeOf(row.cells[field] as Cell, mark);
    if (value === undefined) throw unreadable(row, field, "a whole number");
    return value;
  };
  const amounts = source.rows.map((row): Amount | undefined => {
    const { cost, currency, cost_pico_usd } = row.cells;
    if (isBlank(cost) || !isBlank(cost_pico_usd)) return undefined;
    if (!isBlank(currency) && !/^(?:usd|(?:us)?\$)$/i.test(String(currency)))
      throw badFile(
        `The cost on ${row.place} is in ${JSON.stringify(currency)}, and the ledger is in US dollars.`,
        "Convert it, or compare tokens alone with --columns cost=.",
      );
    const amount = amountOf(cost as Cell, mark);
    if (amount === undefined) throw unreadable(row, "cost", "an amount of US dollars");
    return amount;
  });
  const slackOf = roundingOf(amounts.filter((amount) => amount !== undefined));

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
      slackPicoUsd: amount === undefined ? 0n : slackOf(amount),
    };
  });
}

/** Whether the last row is a total: it lacks the other rows' labels, and holds their sums. */
function endsInTotal({ rows }: Source, figures: readonly Stated[]): boolean {
  const hasLabel = ({ cells }: SourceRow): boolean => ![cells.id, cells.time, cells.model].every(isBlank);
  const [first, last, total] = [rows[0], rows.at(-1), figures.at(-1)];
  if (!first || !last || !total || !hasLabel(first) || hasLabel(last)) return false;
  const sum = sumOf(figures.slice(0, -1));
  const gap = total.cost > sum.cost ? total.cost - sum.cost : sum.cost - total.cost;
  return (
    COUNTS.every((count) => total[count] === 0 || total[count] === sum[count]) &&
    (total.unpriced > 0 || gap <= sum.slackPicoUsd + total.slackPicoUsd)
  );
}

export async function readStatement(path: string, reading: Reading): Promise<Statement> {
  const source = await readSource(path, reading.columns ?? {});
  const figures = figuresOf(source, reading.decimal);
  if (endsInTotal(source, figures)) source.skipped.push((source.rows.pop() as SourceRow).place);
  const { per, intervals } = timesOf(source, reading);
  const rows = source.rows.map(({ place, cells }, index) =>
    Object.assign(figures[index] as Stated, intervals[index], {
      place,
      id: textOf(cells.id),
      model: textOf(cells.model),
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
