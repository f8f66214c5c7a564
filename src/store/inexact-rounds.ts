import { type Compilable, sql as raw } from "kysely";
import type { Database } from "./database.ts";
import type { Entry } from "./entry.ts";
import type { Filter, Grouping } from "./ledger-reader.ts";
import { LEDGER_SQL } from "./ledger-sql.ts";

/** The rounds of a total that lack an exact count. Each is in one of these. */
export interface Inexact {
  readonly retokenized_rounds: number;
  /** They add nothing to any sum. */
  readonly unknown_rounds: number;
  /** They are billed as uncached. */
  readonly unknown_cached_rounds: number;
}

type Lacking<By extends Grouping> = Pick<Entry, By | "source"> & { readonly rounds: number };

/** Counted by source. Every round that is not exact lacks its cached tokens, and those have an index of their own. */
export function inexactRounds<By extends Grouping>(
  database: Database,
  { since, until, keys, models, runIds }: Filter,
  by: readonly By[],
): Promise<Lacking<By>[]> {
  const { listOf, unindexed } = LEDGER_SQL[database.kind];
  const groups: (Grouping | "source")[] = [...by, "source"];
  // Another index would spare the planner a sort, at the price of reading every entry.
  let query = database.sql
    .selectFrom("ledger")
    .select(groups)
    .select(({ fn }) => fn.countAll<number>().as("rounds"))
    .where("cached_tokens", "is", null)
    .groupBy(groups.map((group) => raw.raw(unindexed(group))));
  if (since !== undefined) query = query.where("ended_at", ">=", since);
  if (until !== undefined) query = query.where("ended_at", "<", until);
  if (keys !== undefined) query = query.where(raw`coalesce(key, '')`, "in", listOf(keys.map((key) => key ?? "")));
  if (models !== undefined) query = query.where("model", "in", listOf(models));
  if (runIds !== undefined) query = query.where("run_id", "in", listOf(runIds));
  return database.read(query as Compilable as Compilable<Lacking<By>>, "long");
}
