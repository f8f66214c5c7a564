/** Reads the ledger's daily sums, which update.ts keeps. */
import type { Compilable } from "kysely";
import { type Database, statement } from "../../store/database.ts";
import { PARTS } from "../report/tally.ts";
import { COUNT_COLUMNS, MONEY_COLUMNS, type UsageSums } from "./sums.ts";

export const DAILY_GROUPS = ["key", "user", "project", "model"] as const;
export type DailyGroup = (typeof DAILY_GROUPS)[number];

/** Days are in UTC, and both ends are included. For a group, null selects the rounds that had none. */
export type DailyFilter = Partial<Record<DailyGroup, string | null>> & {
  readonly since?: string;
  readonly until?: string;
};

export type NamedSums = UsageSums & { readonly name: string | null };

export interface DailyUsage {
  readonly total: UsageSums;
  /** Only the days that have entries. Each is named as YYYY-MM-DD. */
  readonly days: readonly NamedSums[];
  /** The dearest first. */
  readonly rows: readonly NamedSums[];
  readonly has_more_rows: boolean;
}

const MAX_ROWS: number = 100;
const COLUMNS: Readonly<Record<DailyGroup, string>> = {
  key: "key",
  user: "end_user",
  project: "project",
  model: "model",
};

/** Money is summed in two parts, since one 64-bit sum would end at $9.2 million. */
const SPLIT: bigint = 1_000_000_000n;
const SUMS: readonly string[] = [
  ...COUNT_COLUMNS.map((name) => `sum(${name}) as ${name}`),
  ...MONEY_COLUMNS.flatMap((name) => [
    `cast(sum(${name} / ${SPLIT}) as text) as ${name}_high`,
    `cast(sum(${name} % ${SPLIT}) as text) as ${name}_low`,
  ]),
];
const COST_COLUMNS = [...PARTS, "adjustments" as const].map((name) => `${name}_pico_usd` as const);
const DEAREST_FIRST: string = `
  sum(1.0 * (${COST_COLUMNS.join(" + ")})) desc, sum(input_tokens + output_tokens) desc, name`;

type Row = Readonly<Record<string, string | number>>;

export async function readDailyUsage(database: Database, filter: DailyFilter, by: DailyGroup): Promise<DailyUsage> {
  const conditions = [
    ["day >=", filter.since ?? ""],
    ["day <=", filter.until ?? "9999"],
    ...DAILY_GROUPS.flatMap((group) =>
      filter[group] === undefined ? [] : [[`${COLUMNS[group]} =`, filter[group] ?? ""]],
    ),
  ];
  const where = conditions.map(([test], index) => `${test} ?${index + 1}`).join(" and ");
  const read = (column: string, order: string): Promise<Row[]> => {
    const sql = `select ${column} as name, ${SUMS} from usage_days where ${where} group by ${column} order by ${order}`;
    return database.read(statement(sql, ...conditions.map(([, value]) => value)) as Compilable<Row>, "long");
  };
  const days = await read("day", "day");
  const rows = await read(COLUMNS[by], `${DEAREST_FIRST} limit ${MAX_ROWS + 1}`);
  const named = (row: Row): NamedSums => ({ name: String(row.name) || null, ...addRows([row]) });
  return {
    total: addRows(days),
    days: days.map(named),
    rows: rows.slice(0, MAX_ROWS).map(named),
    has_more_rows: rows.length > MAX_ROWS,
  };
}

function addRows(rows: readonly Row[]): UsageSums {
  const sum = (column: string): bigint => rows.reduce((total, row) => total + BigInt(row[column] ?? 0), 0n);
  const money = (column: string): bigint => sum(`${column}_high`) * SPLIT + sum(`${column}_low`);
  return Object.fromEntries([
    ...COUNT_COLUMNS.map((name) => [name, Number(sum(name))]),
    ...MONEY_COLUMNS.map((name) => [name, String(money(name))]),
    ["cost_pico_usd", String(COST_COLUMNS.reduce((total, name) => total + money(name), 0n))],
  ]);
}
