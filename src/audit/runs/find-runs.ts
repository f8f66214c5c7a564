/** Finds runs in the ledger, latest first, a page at a time. */
import { sql as raw } from "kysely";
import { RuntimeError } from "../../errors.ts";
import type { Database } from "../../store/database.ts";
import { entriesMatching, type Filter } from "../../store/ledger-reader.ts";

export const RUN_TRAITS = ["tool", "repair", "failure"] as const;
export type RunTrait = (typeof RUN_TRAITS)[number];

export interface RunQuery {
  /** It names one key at most. */
  readonly filter: Filter;
  readonly api?: string;
  /** Only the runs that have a round with this. A `failure` is any outcome but `completed`. */
  readonly has?: RunTrait;
  /** The last run of the page before. */
  readonly after?: string;
  readonly limit: number;
}

const CONDITIONS: Readonly<Record<RunTrait | "any", (table: string) => string>> = {
  any: (table) => `${table}.round <= 1 and ${table}.kind is distinct from 'adjustment'`,
  tool: (table) => `${table}.tool is not null`,
  repair: (table) => `cast(${table}.repairs as text) <> '[]'`,
  failure: (table) => `${table}.outcome <> 'completed'`,
};

/** A run has its place in the list from its first round that meets the condition, so it never moves between pages. */
export async function findRuns(
  database: Database,
  { filter, api, has, after, limit }: RunQuery,
): Promise<{ ids: string[]; hasMore: boolean }> {
  const condition = CONDITIONS[has ?? "any"];
  const isFirst = `${condition("ledger")} and not exists (select 1 from ledger earlier
    where earlier.run_id = ledger.run_id and earlier.round < ledger.round and ${condition("earlier")})`;
  let query = entriesMatching(database, { ...filter, keys: undefined })
    .select(["run_id", "ended_at"])
    .where(raw.raw<boolean>(isFirst));
  const [key] = filter.keys ?? [];
  // Unlike the filter's own condition, this one can use the index by key.
  if (key !== undefined) query = query.where("key", key === null ? "is" : "=", key);
  if (api !== undefined) query = query.where("api", "=", api);
  if (after !== undefined) {
    const [last] = await database.read(query.where("run_id", "=", after));
    if (last === undefined) {
      const problem = `There is no run ${JSON.stringify(after)} in this list.`;
      throw new RuntimeError({ code: "not_found", problem, param: "after" });
    }
    query = query
      .where("ended_at", "<=", last.ended_at)
      .where((is) => is.or([is("ended_at", "<", last.ended_at), is("run_id", "<", after)]));
  }
  const page = query.orderBy("ended_at", "desc").orderBy("run_id", "desc");
  const rows = await database.read(page.limit(limit + 1), "long");
  return { ids: rows.slice(0, limit).map(({ run_id }) => run_id), hasMore: rows.length > limit };
}
