import type { Compilable } from "kysely";
import { type Database, statement } from "./database.ts";

/** By how much the sums that budgets go by exceed those of the entries, for one key and one day in UTC. */
export interface Surplus {
  readonly key: string;
  readonly day: string;
  readonly tokens: number;
  readonly pico_usd: string;
}

/** One statement, so that an entry which is being added is seen on both sides or on neither. */
const FIRST_SURPLUS: string = `
  select key, day, sum(tokens) as tokens, cast(sum(pico_usd) as text) as pico_usd from (
    select key, day, tokens, pico_usd from spending
    union all select
      key, substr(ended_at, 1, 10), -coalesce(input_tokens, 0) - coalesce(output_tokens, 0), -coalesce(cost_pico_usd, 0)
    from ledger where key is not null
  ) sides
  group by key, day having sum(tokens) <> 0 or sum(pico_usd) <> 0 order by key, day limit 1`;

/** Undefined if the sums are those of the entries. No hash covers them. */
export const firstSurplus = async (database: Database): Promise<Surplus | undefined> =>
  (await database.read(statement(FIRST_SURPLUS) as Compilable<Surplus>, "long"))[0];
