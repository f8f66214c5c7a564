import { type Compilable, sql as raw } from "kysely";
import type { Database } from "./database.ts";
import type { Entry } from "./entry.ts";
import { entriesMatching, type Filter, type Grouping } from "./ledger-reader.ts";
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
  filter: Filter,
  by: readonly By[],
): Promise<Lacking<By>[]> {
  const { unindexed } = LEDGER_SQL[database.kind];
  const groups: (Grouping | "source")[] = [...by, "source"];
  // Another index would spare the planner a sort, at the price of reading every entry.
  const query = entriesMatching(database, filter)
    .select(groups)
    .select(({ fn }) => fn.countAll<number>().as("rounds"))
    .where("cached_tokens", "is", null)
    .groupBy(groups.map((group) => raw.raw(unindexed(group))));
  return database.read(query as Compilable as Compilable<Lacking<By>>, "long");
}
