/** Finds runs in the ledger, latest first, a page at a time. */
import { sql as raw, type SelectQueryBuilder } from "kysely";
import { RuntimeError } from "../../errors.ts";
import type { Database } from "../../store/database.ts";
import { entriesMatching, type Filter } from "../../store/ledger-reader.ts";
import { LEDGER_SQL } from "../../store/ledger-sql.ts";
import type { Tables } from "../../store/tables.ts";

export const RUN_TRAITS = ["tool", "repair", "failure"] as const;
export type RunTrait = (typeof RUN_TRAITS)[number];

export interface RunQuery {
  /** It names one key at most. */
  readonly filter: Filter;
  readonly api?: string;
  /** Only the runs that have a round with this. A `failure` is any outcome but `completed`, or a tool's result that no round read. */
  readonly has?: RunTrait;
  /** The last run of the page before. */
  readonly after?: string;
  readonly limit: number;
}

const CONDITIONS: Readonly<Record<RunTrait | "any", (table: string) => string>> = {
  any: (table) => `${table}.round <= 1 and ${table}.kind is distinct from 'adjustment'`,
  tool: (table) => `${table}.tool is not null`,
  repair: (table) => `cast(${table}.repairs as text) <> '[]'`,
  failure: (table) => `(${table}.outcome <> 'completed' or (${table}.tool_calls > 0 and not exists (
    select 1 from ledger later where later.run_id = ${table}.run_id and later.round > ${table}.round)))`,
};

/** A query over this many entries takes a few milliseconds. Others can use the connection between two of them. */
const WINDOW_ENTRIES: number = 5000;

export interface SearchOptions {
  readonly signal?: AbortSignal;
  readonly windowEntries?: number;
}

/** A run has its place in the list from its first round that meets the condition, so it never moves between pages. */
export async function findRuns(
  database: Database,
  { filter, api, has, after, limit }: RunQuery,
  { signal, windowEntries = WINDOW_ENTRIES }: SearchOptions = {},
): Promise<{ ids: string[]; hasMore: boolean }> {
  const condition = CONDITIONS[has ?? "any"];
  const isFirst = `${condition("ledger")} and not exists (select 1 from ledger earlier
    where earlier.run_id = ledger.run_id and earlier.round < ledger.round and ${condition("earlier")})`;
  const last = after === undefined ? undefined : await findPlace(database, filter, after, isFirst);
  const until = last === undefined ? filter.until : new Date(Date.parse(last.ended_at) + 1).toISOString();

  const ids: string[] = [];
  for await (const window of splitIntoWindows(database, { ...filter, until }, windowEntries)) {
    signal?.throwIfAborted();
    let query = selectEntries(database, window).select("run_id").where(raw.raw<boolean>(isFirst));
    if (api !== undefined) query = query.where("api", "=", api);
    if (last !== undefined)
      query = query.where((is) => is.or([is("ended_at", "<>", last.ended_at), is("run_id", "<", last.run_id)]));
    const latestFirst = query.orderBy("ended_at", "desc").orderBy("run_id", "desc");
    const rows = await database.read(latestFirst.limit(limit + 1 - ids.length), "long");
    ids.push(...rows.map(({ run_id }) => run_id));
    if (ids.length > limit) break;
  }
  return { ids: ids.slice(0, limit), hasMore: ids.length > limit };
}

/** Unlike the filter's own condition on keys, this one can use the index by key. */
function selectEntries(database: Database, filter: Filter): SelectQueryBuilder<Tables, "ledger", object> {
  const query = entriesMatching(database, { ...filter, keys: undefined });
  const [key] = filter.keys ?? [];
  return key === undefined ? query : query.where("key", key === null ? "is" : "=", key);
}

/** A run that was unfinished may have left the list since. Its last round then stands in, which skips no other run. */
async function findPlace(
  database: Database,
  filter: Filter,
  id: string,
  isFirst: string,
): Promise<{ run_id: string; ended_at: string }> {
  const rounds = entriesMatching(database, filter, raw.raw(LEDGER_SQL[database.kind].unindexed("ended_at")))
    .select(["run_id", "ended_at"])
    .where("run_id", "=", id);
  const [place] = await database.read(
    rounds
      .orderBy(raw.raw(`(${isFirst})`), "desc")
      .orderBy("round", "desc")
      .limit(1),
  );
  if (place !== undefined) return place;
  const problem = `There is no run ${JSON.stringify(id)} in this list.`;
  throw new RuntimeError({ code: "not_found", problem, param: "after" });
}

/** Cuts the filter's period, latest first, into parts of about `size` of its key's entries. This reads only an index. */
async function* splitIntoWindows(database: Database, filter: Filter, size: number): AsyncGenerator<Filter> {
  const { since, keys, runIds } = filter;
  let { until } = filter;
  while (true) {
    const times = selectEntries(database, { since, until, keys, runIds }).select("ended_at");
    const [edge] = await database.read(
      times
        .orderBy("ended_at", "desc")
        .limit(1)
        .offset(size - 1),
      "long",
    );
    yield { ...filter, since: edge?.ended_at ?? since, until };
    if (edge === undefined) return;
    until = edge.ended_at;
  }
}
