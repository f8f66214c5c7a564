import { type AliasedExpression, type Compilable, type Expression, sql as raw, type SelectQueryBuilder } from "kysely";
import { type Database, statement } from "./database.ts";
import { type ChainHead, combineHeads, type Entry, type Head } from "./entry.ts";
import { LEDGER_SQL, type LedgerSql, selectField } from "./ledger-sql.ts";
import type { Tables } from "./tables.ts";

/** Rounds count at their end time. `since` is inclusive and `until` exclusive; both are ISO 8601 in UTC. */
export interface Filter {
  readonly since?: string;
  readonly until?: string;
  /** Null stands for the rounds that had no key. */
  readonly keys?: readonly (string | null)[];
  readonly models?: readonly string[];
  readonly runIds?: readonly string[];
  /** In these too, null stands for the rounds that had none. */
  readonly users?: readonly (string | null)[];
  readonly projects?: readonly (string | null)[];
  readonly tags?: Readonly<Record<string, readonly (string | null)[]>>;
}

export const readTag = ({ tags }: Entry, name: string): string | null =>
  tags && Object.hasOwn(tags, name) ? (tags[name] ?? null) : null;

export const entryMatches = (filter: Filter, entry: Entry): boolean =>
  (filter.since === undefined || entry.ended_at >= filter.since) &&
  (filter.until === undefined || entry.ended_at < filter.until) &&
  (filter.keys?.includes(entry.key) ?? true) &&
  (filter.models?.includes(entry.model) ?? true) &&
  (filter.runIds?.includes(entry.run_id) ?? true) &&
  (filter.users?.includes(entry.end_user ?? null) ?? true) &&
  (filter.projects?.includes(entry.project ?? null) ?? true) &&
  (filter.tags === undefined ||
    Object.entries(filter.tags).every(([name, values]) => values.includes(readTag(entry, name))));

/** The filter as a query. Its condition on keys cannot use the index on `key`. */
export function entriesMatching(
  database: Database,
  { since, until, keys, models, runIds, users, projects, tags = {} }: Filter,
  endedAt: Expression<string> = raw.raw("ended_at"),
): SelectQueryBuilder<Tables, "ledger", object> {
  const { listOf, tag } = LEDGER_SQL[database.kind];
  let query = database.sql.selectFrom("ledger");
  if (since !== undefined) query = query.where(endedAt, ">=", since);
  if (until !== undefined) query = query.where(endedAt, "<", until);
  const nullable = [
    ...Object.entries({ key: keys, end_user: users, project: projects }),
    ...Object.entries(tags).map(([name, values]) => [tag(name), values] as const),
  ];
  for (const [column, values] of nullable)
    if (values !== undefined)
      query = query.where(raw.raw(`coalesce(${column}, '')`), "in", listOf(values.map((value) => value ?? "")));
  if (models !== undefined) query = query.where("model", "in", listOf(models));
  return runIds === undefined ? query : query.where("run_id", "in", listOf(runIds));
}

export interface Totals {
  /** A run is counted with its first round. */
  readonly runs: number;
  readonly rounds: number;
  readonly input_tokens: number;
  /** The tokens billed as cached. */
  readonly cached_tokens: number;
  readonly cache_write_tokens: number;
  readonly output_tokens: number;
  readonly reasoning_tokens: number;
  readonly tool_calls: number;
  /** Of the rounds that have a price, and of the adjustments. */
  readonly cost_pico_usd: bigint;
  readonly unpriced_rounds: number;
  readonly unpriced_tool_calls: number;
  /** Credits and corrections, which are not runs or rounds. Left out where there are none. */
  readonly adjustments?: { readonly entries: number; readonly pico_usd: bigint };
}

export type TagGrouping = `tag:${string}`;
type RateField = Extract<keyof Entry, `${string}_rate_pico_usd`>;
type LabelField = "key" | "end_user" | "project" | "run_id";
export type Grouping =
  LabelField | TagGrouping | RateField | "model" | "tool" | "kind" | "service_tier" | "price_source" | "reason";

/** A row's value for each of its groupings. */
export type GroupValues<By extends Grouping | "source"> = {
  readonly [Name in By]: Name extends keyof Entry ? Exclude<Entry[Name], undefined> : string | null;
};

const isTag = (grouping: string): grouping is TagGrouping => grouping.startsWith("tag:");

const groupingSql = ({ tag }: LedgerSql, grouping: Grouping | "source"): string =>
  isTag(grouping) ? tag(grouping.slice("tag:".length)) : `ledger.${grouping}`;

/** The columns are numbered, since PostgreSQL cuts a long name short. `nameGroups` gives them their names. */
const selectGroups = (sql: LedgerSql, by: readonly (Grouping | "source")[]): AliasedExpression<unknown, string>[] =>
  by.map((each, index) => raw.raw(isTag(each) ? groupingSql(sql, each) : selectField(each)).as(`group_${index}`));

function nameGroups<By extends Grouping | "source">(row: Record<string, unknown>, by: readonly By[]): GroupValues<By> {
  return Object.fromEntries(by.map((name, index) => [name, row[`group_${index}`]])) as GroupValues<By>;
}

/** Small enough that a page is garbage before V8 would promote it to the old generation. */
const PAGE_ROWS: number = 250;
/** Costs are summed in two parts, since one 64-bit sum would end at $9.2 million. */
const COST_SPLIT: bigint = 1_000_000_000n;

const sum = (column: string): string => `coalesce(sum(${column}), 0)`;
const roundsWhere = (condition: string): string => `count(*) filter (where ${condition})`;

const IS_ADJUSTMENT: string = "kind = 'adjustment'";
const IS_ROUND: string = "kind is distinct from 'adjustment'";

/** The indexes by time and by key cover these columns, so a total reads no table row. Both databases run this SQL. */
const COUNTS = {
  runs: roundsWhere("round = 1"),
  rounds: roundsWhere(IS_ROUND),
  input_tokens: sum("input_tokens"),
  cached_tokens: sum("billed_cached_tokens"),
  cache_write_tokens: sum("cache_write_tokens"),
  output_tokens: sum("output_tokens"),
  reasoning_tokens: sum("reasoning_tokens"),
  tool_calls: sum("tool_calls"),
  unpriced_rounds: roundsWhere("cost_pico_usd is null"),
  unpriced_tool_calls: sum("case when tool_rate_pico_usd is null then tool_calls end"),
} as const;

const SUMS = {
  ...COUNTS,
  cost_high: `cast(sum(cost_pico_usd / ${COST_SPLIT}) as text)`,
  cost_low: `cast(sum(cost_pico_usd % ${COST_SPLIT}) as text)`,
  adjustments: roundsWhere(IS_ADJUSTMENT),
  adjusted: `cast(sum(cost_pico_usd) filter (where ${IS_ADJUSTMENT}) as text)`,
} as const;

type CountName = keyof typeof COUNTS;
type SumsRow = Record<CountName | "adjustments", number> & Record<"cost_high" | "cost_low" | "adjusted", string | null>;

function toTotals(row: SumsRow): Totals {
  const counts = Object.keys(COUNTS).map((name) => [name, row[name as CountName]]);
  return {
    ...(Object.fromEntries(counts) as Record<CountName, number>),
    cost_pico_usd: BigInt(row.cost_high ?? 0) * COST_SPLIT + BigInt(row.cost_low ?? 0),
    ...(row.adjustments > 0 && { adjustments: { entries: row.adjustments, pico_usd: BigInt(row.adjusted ?? 0) } }),
  };
}

/** Reads the ledger, and changes nothing. */
export class LedgerReader {
  readonly #database: Database;
  readonly #sql: LedgerSql;
  readonly #ends: readonly ChainHead[] | undefined;

  constructor(database: Database, ends?: readonly ChainHead[]) {
    this.#database = database;
    this.#sql = LEDGER_SQL[database.kind];
    this.#ends = ends;
  }

  /** A snapshot: a reader whose head, lines and entries ignore everything added later. */
  async asOfNow(): Promise<LedgerReader> {
    return new LedgerReader(this.#database, await this.chainHeads());
  }

  /** Each entry as one line of JSON, chain by chain, a page at a time. Entries added meanwhile are left out. */
  async *lines(filter: Filter = {}): AsyncGenerator<string[]> {
    for (const { chain, first, last } of await this.#spans(filter)) {
      const page = (after: number): Promise<{ sequence: number; line: string }[]> => {
        // Any index but the primary key would be scanned from its start again for each page.
        const query = this.#matching(filter, filter.runIds === undefined)
          .select(["sequence", raw<string>`${raw.raw(this.#sql.line)}`.as("line")])
          .$if(this.#hasChains, (all) => all.where("chain", "=", chain))
          .where("sequence", ">", after)
          .where("sequence", "<=", last);
        return this.#read(query.orderBy("sequence").limit(PAGE_ROWS));
      };
      for (let rows = await page(first - 1); rows.length > 0; ) {
        const next = page(rows.at(-1)?.sequence ?? last);
        next.catch(() => undefined); // A consumer that stops early never awaits it.
        yield rows.map(({ line }) => line);
        rows = await next;
      }
    }
  }

  /** Like `lines`, but parsed. The entries are not validated. */
  async *entries(filter: Filter = {}): AsyncGenerator<Entry[]> {
    for await (const lines of this.lines(filter)) yield lines.map((line) => JSON.parse(line));
  }

  /** One row for each group that has any entries. */
  async totals<By extends Grouping>(filter: Filter, by: readonly By[]): Promise<(Totals & GroupValues<By>)[]> {
    const groups = by.map((grouping) => groupingSql(this.#sql, grouping));
    const query = this.#matching(filter)
      .select([...selectGroups(this.#sql, by), ...Object.entries(SUMS).map(([name, sql]) => raw.raw(sql).as(name))])
      .$if(by.length > 0, (all) =>
        all.groupBy(raw.raw(groups.join())).orderBy(raw.raw(groups.map((group) => `${group} nulls first`).join())),
      );
    const rows = await this.#read(query as Compilable as Compilable<SumsRow>);
    return rows
      .filter(({ rounds, adjustments }) => rounds + adjustments > 0)
      .map((row) => ({ ...nameGroups(row, by), ...toTotals(row) }));
  }

  /** When the earliest matching round ended. */
  async firstTime(filter: Filter): Promise<string | undefined> {
    const [row] = await this.#read(this.#matching(filter).select("ended_at").orderBy("ended_at").limit(1));
    return row?.ended_at;
  }

  async hasTag(name: string): Promise<boolean> {
    const tagged = this.#matching({}).where(raw.raw(this.#sql.tag(name)), "is not", null);
    return (await this.#read(tagged.select("sequence").limit(1))).length > 0;
  }

  /** The runs that had a round most recently, latest first. */
  async latestRuns(filter: Filter, count: number): Promise<string[]> {
    const rounds = this.#matching(filter).select("run_id").orderBy("ended_at", "desc");
    if (this.#database.kind === "sqlite")
      return (await this.#read(rounds.distinct().limit(count))).map(({ run_id }) => run_id);
    // PostgreSQL would group the whole ledger to find them.
    for (let limit = count; ; limit *= 4) {
      const rows = await this.#read(rounds.limit(limit));
      const runs = new Set(rows.map(({ run_id }) => run_id));
      if (runs.size >= count || rows.length < limit) return [...runs].slice(0, count);
    }
  }

  async chainHeads(): Promise<readonly ChainHead[]> {
    return this.#ends ?? this.#database.read(statement(this.#sql.heads) as Compilable<ChainHead>);
  }

  /** One page of a chain, in order. */
  async entriesAfter(chain: number, sequence: number, limit: number): Promise<Entry[]> {
    const query = this.#database.sql
      .selectFrom("ledger")
      .select(raw<string>`${raw.raw(this.#sql.line)}`.as("line"))
      .$if(this.#hasChains, (all) => all.where("chain", "=", chain))
      .where("sequence", ">", sequence);
    return (await this.#read(query.orderBy("sequence").limit(limit))).map(({ line }) => JSON.parse(line));
  }

  /** The combined head of all chains. Null for an empty ledger. */
  async head(): Promise<Head | null> {
    return combineHeads(await this.chainHeads());
  }

  async openRounds(): Promise<number> {
    const open = this.#database.sql.selectFrom("open_rounds").select(({ fn }) => fn.countAll<number>().as("count"));
    return (await this.#database.read(open))[0]?.count ?? 0;
  }

  /** SQLite is read as one chain, so a row there that names another is still seen, and fails `verify`. */
  get #hasChains(): boolean {
    return this.#database.kind === "postgres";
  }

  #read<Row>(query: Compilable<Row>): Promise<Row[]> {
    return this.#database.read(query, "long");
  }

  /** Where the matching entries lie in each chain. */
  async #spans(filter: Filter): Promise<{ chain: number; first: number; last: number }[]> {
    const heads = await this.chainHeads();
    const spans = await this.#read(
      this.#matching(filter)
        .select(({ fn }) => [fn.min("sequence").as("first"), fn.max("sequence").as("last")])
        .$if(this.#hasChains, (all) => all.select("chain").groupBy("chain")),
    );
    return heads.flatMap(({ chain, sequence }) => {
      const span = spans.find((it) => (it.chain ?? 0) === chain && it.first !== null);
      return span === undefined ? [] : { chain, first: span.first, last: Math.min(span.last, sequence) };
    });
  }

  #matching(filter: Filter, isInOrder: boolean = false): SelectQueryBuilder<Tables, "ledger", object> {
    const { keys, runIds } = filter;
    const column = (name: string): Expression<string> =>
      raw.raw(isInOrder || runIds !== undefined ? this.#sql.unindexed(name) : name);
    const selecting = (some: Filter): SelectQueryBuilder<Tables, "ledger", object> =>
      entriesMatching(this.#database, some, column("ended_at"));
    if (keys?.length !== 1) return selecting(filter);
    return selecting({ ...filter, keys: undefined }).where(
      column("key"),
      keys[0] === null ? "is" : "=",
      keys[0] as string,
    );
  }
}

/** How many of a total's rounds lack an exact count. Each such round is in exactly one field. */
export interface Inexact {
  readonly retokenized_rounds: number;
  /** They add nothing to any sum. */
  readonly unknown_rounds: number;
  /** They are billed as uncached. */
  readonly unknown_cached_rounds: number;
}

/** Counts inexact rounds by source. They all have null `cached_tokens`, which a partial index covers. */
export async function inexactRounds<By extends Grouping>(
  database: Database,
  filter: Filter,
  by: readonly By[],
): Promise<(GroupValues<By | "source"> & { readonly rounds: number })[]> {
  const sql = LEDGER_SQL[database.kind];
  const groups: (By | "source")[] = [...by, "source"];
  // Another index would spare the planner a sort, at the price of reading every entry.
  const query = entriesMatching(database, filter)
    .select(selectGroups(sql, groups))
    .select(({ fn }) => fn.countAll<number>().as("rounds"))
    .where("cached_tokens", "is", null)
    .where(raw.raw<boolean>(IS_ROUND))
    .groupBy(groups.map((group) => raw.raw(sql.unindexed(groupingSql(sql, group)))));
  const rows = await database.read(query as Compilable as Compilable<{ rounds: number }>, "long");
  return rows.map((row) => ({ ...nameGroups(row, groups), rounds: row.rounds }));
}
