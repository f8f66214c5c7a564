import { type Compilable, sql as raw, type SelectQueryBuilder } from "kysely";
import type { Database } from "./database.ts";
import type { Entry } from "./entry.ts";
import type { Filter, Grouping } from "./ledger-reader.ts";
import { LEDGER_SQL } from "./ledger-sql.ts";
import type { Tables } from "./tables.ts";

/** The rounds of a total that lack an exact count. Each is in one of these. */
export interface Inexact {
  readonly retokenized_rounds: number;
  /** They add nothing to any sum. */
  readonly unknown_rounds: number;
  /** They are billed as uncached. */
  readonly unknown_cached_rounds: number;
}

type Lacking<By extends Grouping> = Pick<Entry, By | "source"> & { readonly rounds: number };

/** Every round that is not exact lacks its cached tokens. */
function inexactIn({ sql, kind }: Database, filter: Filter): SelectQueryBuilder<Tables, "ledger", object> {
  const { since, until, keys, models, runIds } = filter;
  const { listOf } = LEDGER_SQL[kind];
  let query = sql.selectFrom("ledger").where("cached_tokens", "is", null);
  if (since !== undefined) query = query.where("ended_at", ">=", since);
  if (until !== undefined) query = query.where("ended_at", "<", until);
  if (keys !== undefined) query = query.where(raw`coalesce(key, '')`, "in", listOf(keys.map((key) => key ?? "")));
  if (models !== undefined) query = query.where("model", "in", listOf(models));
  return runIds === undefined ? query : query.where("run_id", "in", listOf(runIds));
}

/** One pass in the table's own order, which is several times quicker than a grouped one. */
export const hasInexactRounds = async (database: Database, filter: Filter): Promise<boolean> =>
  (await database.read(inexactIn(database, filter).select("source").limit(1), "long")).length > 0;

/** Counted by source. */
export function inexactRounds<By extends Grouping>(
  database: Database,
  filter: Filter,
  by: readonly By[],
): Promise<Lacking<By>[]> {
  const groups: (Grouping | "source")[] = [...by, "source"];
  const query: Compilable = inexactIn(database, filter)
    .select(groups)
    .select(({ fn }) => fn.countAll<number>().as("rounds"))
    .groupBy(groups);
  return database.read(query as Compilable<Lacking<By>>, "long");
}
