import type { Compilable } from "kysely";
import { type Database, statement } from "./database.ts";

/** How much the `spending` table, which budgets use, exceeds the entries' sums for one key and one UTC day. */
export interface SpendingMismatch {
  readonly key: string;
  readonly day: string;
  readonly tokens: number;
  readonly pico_usd: string;
}

/** One statement, so that an entry which is being added is seen on both sides or on neither. */
const FIRST_MISMATCH: string = `
  select key, day, sum(tokens) as tokens, cast(sum(pico_usd) as text) as pico_usd from (
    select key, day, tokens, pico_usd from spending
    union all select
      key, substr(ended_at, 1, 10), -coalesce(spent_tokens, coalesce(input_tokens, 0) + coalesce(output_tokens, 0)),
      -coalesce(spent_pico_usd, cost_pico_usd, 0)
    from ledger where key is not null
  ) sides
  group by key, day having sum(tokens) <> 0 or sum(pico_usd) <> 0 order by key, day limit 1`;

/** Undefined if `spending` matches the entries. It needs this check because no hash covers it. */
export const findMismatch = async (database: Database): Promise<SpendingMismatch | undefined> =>
  (await database.read(statement(FIRST_MISMATCH) as Compilable<SpendingMismatch>, "long"))[0];
