/** PostgreSQL's format version 2: entries of version 3, which say what they take of a budget, and each key's refusals. */

const TEXT: string = 'text collate "C"';

/** An entry of an earlier version has no `spent_` fields. */
const TOKENS: string = "coalesce(spent_tokens, coalesce(input_tokens, 0) + coalesce(output_tokens, 0))";
const IS_SAME_SECOND: string = "left(pace.last_at, 19) = left(excluded.last_at, 19)";
const OPENS_RUN: string = `added.kind is distinct from 'adjustment' and (added.round = 0 or added.round = 1 and
  (select true from ledger zero where zero.run_id = added.run_id and zero.round = 0) is null)`;

const ADD_SPENDING: string = `create or replace function add_spending() returns trigger
language plpgsql set search_path = runtime set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$ begin
  insert into spending
  select key, left(ended_at, 10), chain, sum(${TOKENS}), sum(coalesce(spent_pico_usd, cost_pico_usd, 0))
  from added where key is not null group by 1, 2, 3
  on conflict (key, day, chain) do update
  set tokens = spending.tokens + excluded.tokens, pico_usd = spending.pico_usd + excluded.pico_usd;

  insert into pace
  select distinct on (1, 2, 3)
    key, chain, extract(epoch from left(at, 19)::timestamp)::bigint % 64, max(at), sum(runs), sum(tokens)
  from (
    select key, chain, started_at as at, 1 as runs, 0 as tokens from added where key is not null and ${OPENS_RUN}
    union all select key, chain, ended_at, 0, ${TOKENS} from added where key is not null
  ) uses
  group by key, chain, left(at, 19) order by 1, 2, 3, 4 desc
  on conflict (key, chain, slot) do update set
    runs = excluded.runs + case when ${IS_SAME_SECOND} then pace.runs else 0 end,
    tokens = excluded.tokens + case when ${IS_SAME_SECOND} then pace.tokens else 0 end,
    last_at = greatest(pace.last_at, excluded.last_at)
  where left(excluded.last_at, 19) >= left(pace.last_at, 19);
  return null;
end $$`;

/** The columns that a total reads. */
const SUMMED: string = `model, round, input_tokens, billed_cached_tokens, output_tokens, reasoning_tokens, tool_calls,
  tool_rate_pico_usd, cost_pico_usd, kind, cache_write_tokens`;

export const POSTGRES_V2: readonly string[] = [
  `alter table ledger
    add kind text, add prompt_change text, add reason text, add end_user ${TEXT}, add project ${TEXT}, add tags json,
    add upstream_id text, add upstream_model text, add service_tier text, add upstream_cost_pico_usd bigint,
    add cache_write_tokens bigint, add cache_write_rate_pico_usd bigint, add spent_tokens bigint, add spent_pico_usd bigint`,
  "drop index ledger_by_time, ledger_inexact",
  `create index ledger_by_time on ledger (ended_at) include (key, ${SUMMED})`,
  "create index ledger_inexact on ledger (ended_at) include (key, model, source, kind) where cached_tokens is null",
  ADD_SPENDING,
  `create table refusals (key ${TEXT}, day ${TEXT}, code ${TEXT}, requests bigint not null, primary key (key, day, code))`,
];
