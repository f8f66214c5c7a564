import { type Compilable, type Expression, sql as raw, type SelectQueryBuilder } from "kysely";
import type { Database } from "./database.ts";
import { type Entry, FIELDS, type Head, VERSION_1_FIELDS } from "./entry.ts";
import type { Tables } from "./tables.ts";

/** Rounds count at the time that they ended. `since` is included and `until` is not; both are as in an entry. */
export interface Filter {
  readonly since?: string;
  readonly until?: string;
  /** Null stands for the rounds that had no key. */
  readonly keys?: readonly (string | null)[];
  readonly models?: readonly string[];
  readonly runIds?: readonly string[];
}

export const matches = ({ since, until, keys, models, runIds }: Filter, entry: Entry): boolean =>
  (since === undefined || entry.ended_at >= since) &&
  (until === undefined || entry.ended_at < until) &&
  (keys?.includes(entry.key) ?? true) &&
  (models?.includes(entry.model) ?? true) &&
  (runIds?.includes(entry.run_id) ?? true);

export interface Totals {
  /** A run counts where its first round does. */
  readonly runs: number;
  readonly rounds: number;
  readonly input_tokens: number;
  /** Those billed as cached. */
  readonly cached_tokens: number;
  readonly output_tokens: number;
  readonly reasoning_tokens: number;
  readonly tool_calls: number;
  /** Of the rounds that have a price. */
  readonly cost_pico_usd: bigint;
  readonly unpriced_rounds: number;
  readonly unpriced_tool_calls: number;
}

export type Grouping = "key" | "model" | "run_id" | "tool" | Extract<keyof Entry, `${string}_rate_pico_usd`>;

/** Small enough that a page is garbage before the collector would keep it. */
const PAGE_ROWS: number = 250;
/** Costs are summed in two parts, since one 64-bit sum would end at $9.2 million. */
const COST_SPLIT: bigint = 1_000_000_000n;

/** What is no JSON is passed on as text, so that `verify` can name its entry. */
const REPAIRS: string = "json(iif(json_valid(repairs), repairs, json_quote(repairs)))";
const selected = (field: keyof Entry): string =>
  field === "repairs" ? REPAIRS : field.endsWith("_pico_usd") ? `cast(${field} as text)` : field;
const objectOf = (fields: readonly (keyof Entry)[]): string =>
  `json_object(${fields.map((field) => `'${field}', ${selected(field)}`)})`;
/** A row of version 1 that has been given a later field is shown with it, and fails `verify`. */
const IS_VERSION_1: string = "version = 1 and chain = 0 and own_input_tokens is null and own_output_tokens is null";
const AS_JSON: string = `case when ${IS_VERSION_1} then ${objectOf(VERSION_1_FIELDS)} else ${objectOf(FIELDS)} end`;

const sum = (column: string): string => `coalesce(sum(${column}), 0)`;
const roundsWhere = (condition: string): string => `count(*) filter (where ${condition})`;

/** All of them are in the indexes by time and by key, so a total reads no entry. Both databases read this SQL. */
const SUMS: Readonly<Record<string, string>> = {
  runs: roundsWhere("round = 1"),
  rounds: "count(*)",
  input_tokens: sum("input_tokens"),
  cached_tokens: sum("billed_cached_tokens"),
  output_tokens: sum("output_tokens"),
  reasoning_tokens: sum("reasoning_tokens"),
  tool_calls: sum("tool_calls"),
  cost_high: `cast(sum(cost_pico_usd / ${COST_SPLIT}) as text)`,
  cost_low: `cast(sum(cost_pico_usd % ${COST_SPLIT}) as text)`,
  unpriced_rounds: roundsWhere("cost_pico_usd is null"),
  unpriced_tool_calls: sum("case when tool_rate_pico_usd is null then tool_calls end"),
};

/** The list goes in as one parameter, so that its length has no limit. */
const listOf = (values: readonly unknown[]): Expression<string> =>
  raw`(select value from json_each(${JSON.stringify(values)}))`;

/** Reads the ledger, and changes nothing. */
export class LedgerReader {
  readonly #database: Database;

  constructor(database: Database) {
    this.#database = database;
  }

  /** Each entry as one line of JSON, in order, a page at a time. Entries that are added meanwhile are left out. */
  async *lines(filter: Filter = {}): AsyncGenerator<string[]> {
    const { first, last } = await this.#span(filter);
    const page = (after: number): Promise<{ sequence: number; line: string }[]> => {
      // Any other index than the table's own order would be read from its start again for each page.
      const query = this.#matching(filter, filter.runIds === undefined)
        .select(["sequence", raw<string>`${raw.raw(AS_JSON)}`.as("line")])
        .where("sequence", ">", after)
        .where("sequence", "<=", last);
      return this.#database.read(query.orderBy("sequence").limit(PAGE_ROWS));
    };
    for (let rows = await page(first - 1); rows.length > 0; ) {
      const next = page(rows.at(-1)?.sequence ?? last);
      next.catch(() => undefined); // A reader who leaves early never awaits it.
      yield rows.map(({ line }) => line);
      rows = await next;
    }
  }

  /** As `lines`, parsed and not checked. */
  async *entries(filter: Filter = {}): AsyncGenerator<Entry[]> {
    for await (const lines of this.lines(filter)) yield lines.map((line) => JSON.parse(line));
  }

  /** One row for each group that has any rounds. */
  async totals<By extends Grouping>(filter: Filter, by: readonly By[]): Promise<(Totals & Pick<Entry, By>)[]> {
    const columns = [...by.map((field) => [field, selected(field)] as const), ...Object.entries(SUMS)];
    const query = this.#matching(filter)
      .select(columns.map(([name, value]) => raw.raw(value).as(name)))
      .$if(by.length > 0, (all) => all.groupBy(by.map((field) => `ledger.${field}` as const)));
    type Row = Totals & { cost_high: string | null; cost_low: string | null };
    const rows = await this.#database.read(query as Compilable<Row>);
    return rows
      .filter(({ rounds }) => rounds > 0)
      .map(({ cost_high, cost_low, ...row }) => ({
        ...row,
        cost_pico_usd: BigInt(cost_high ?? 0) * COST_SPLIT + BigInt(cost_low ?? 0),
      })) as (Totals & Pick<Entry, By>)[];
  }

  /** When the earliest matching round ended. */
  async firstTime(filter: Filter): Promise<string | undefined> {
    const [row] = await this.#database.read(this.#matching(filter).select("ended_at").orderBy("ended_at").limit(1));
    return row?.ended_at;
  }

  /** The runs that had a round most recently, latest first. */
  async latestRuns(filter: Filter, count: number): Promise<string[]> {
    const query = this.#matching(filter).select("run_id").distinct().orderBy("ended_at", "desc").limit(count);
    return (await this.#database.read(query)).map(({ run_id }) => run_id);
  }

  /** Null for an empty ledger. */
  async head(): Promise<Head | null> {
    const last = this.#matching({}).select(["sequence", "hash"]).orderBy("sequence", "desc").limit(1);
    return (await this.#database.read(last))[0] ?? null;
  }

  async openRounds(): Promise<number> {
    const open = this.#database.sql.selectFrom("open_rounds").select(({ fn }) => fn.countAll<number>().as("count"));
    return (await this.#database.read(open))[0]?.count ?? 0;
  }

  async #span(filter: Filter): Promise<{ first: number; last: number }> {
    const [span] = await this.#database.read(
      this.#matching(filter).select(({ fn }) => [fn.min("sequence").as("first"), fn.max("sequence").as("last")]),
    );
    return { first: span?.first ?? 1, last: span?.last ?? 0 };
  }

  #matching(filter: Filter, isInOrder: boolean = false): SelectQueryBuilder<Tables, "ledger", object> {
    const { since, until, keys, models, runIds } = filter;
    // A unary plus keeps SQLite from using an index for that column.
    const column = (name: string, isIndexed: boolean = true): Expression<string> =>
      raw.raw(isInOrder || !isIndexed ? `+${name}` : name);
    let query = this.#database.sql.selectFrom("ledger");
    if (since !== undefined) query = query.where(column("ended_at", !runIds), ">=", since);
    if (until !== undefined) query = query.where(column("ended_at", !runIds), "<", until);
    if (keys?.length === 1) query = query.where(raw<boolean>`${column("key", !runIds)} is ${keys[0]}`);
    else if (keys !== undefined)
      query = query.where(raw`coalesce(key, '')`, "in", listOf(keys.map((key) => key ?? "")));
    if (models !== undefined) query = query.where("model", "in", listOf(models));
    return runIds === undefined ? query : query.where("run_id", "in", listOf(runIds));
  }
}
