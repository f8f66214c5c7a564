/** The ledger's write functions in PostgreSQL's format version 1. Each handles many rounds, and is idempotent. */

/** Forces index scans. Plans are cached for the session, and one made for an empty table would keep scanning it all. */
const BY_INDEX: string =
  "language plpgsql set search_path = runtime set enable_seqscan = off set enable_bitmapscan = off set jit = off";

/** A request counts from its first entry. Otherwise one that stops after round 0 would escape the rate limit. */
const opensRun = (it: string): string => `(${it}.round = 0 or ${it}.round = 1 and
  (select true from ledger zero where zero.run_id = ${it}.run_id and zero.round = 0) is null)`;

const hashSql = (entry: string): string =>
  `encode(sha256(convert_to(concat_ws(chr(10), ${entry}.sequence, ${entry}.previous_hash, change.content), 'UTF8')), 'hex')`;

const TOKENS: string = "coalesce(input_tokens, 0) + coalesce(output_tokens, 0)";
const IS_ROUND: string = "run_id = change.run_id and round = change.round";
const IS_SAME_SECOND: string = "left(pace.last_at, 19) = left(excluded.last_at, 19)";

const ADD_SPENDING: string = `create function add_spending() returns trigger ${BY_INDEX} as $$ begin
  insert into spending
  select key, left(ended_at, 10), chain, sum(${TOKENS}), coalesce(sum(cost_pico_usd), 0)
  from added where key is not null group by 1, 2, 3
  on conflict (key, day, chain) do update
  set tokens = spending.tokens + excluded.tokens, pico_usd = spending.pico_usd + excluded.pico_usd;

  insert into pace
  select distinct on (1, 2, 3)
    key, chain, extract(epoch from left(at, 19)::timestamp)::bigint % 64, max(at), sum(runs), sum(tokens)
  from (
    select key, chain, started_at as at, 1 as runs, 0 as tokens from added where key is not null and ${opensRun("added")}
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

/**
 * Returns, for each change, whether it was applied, now or by an earlier attempt. An entry's `content` is the exact
 * text that is hashed, and its columns are read from that.
 */
const WRITE_ROUNDS: string = `
create function write_rounds(lease text, own_chain integer, changes json) returns boolean[] ${BY_INDEX} as $$
declare
  change record;
  entry ledger;
  last ledger;
  entries ledger[] := '{}';
  answers boolean[] := '{}';
begin
  for change in select * from json_to_recordset(changes) as (
    kind text, run_id text, round integer, key text, started_at text, used_tokens bigint, tokens bigint,
    pico_usd numeric, content json
  ) loop
    if change.kind = 'open' then
      insert into open_rounds values (
        change.run_id, change.round, lease, own_chain, change.key, change.started_at, ${opensRun("change")}, 1,
        change.used_tokens, change.tokens, change.pico_usd, change.content
      ) on conflict do nothing;
    elsif change.kind = 'note' then
      update open_rounds set
        used_tokens = change.used_tokens, content = change.content, tokens = coalesce(change.tokens, tokens),
        pico_usd = coalesce(change.pico_usd, pico_usd), is_generating = is_generating * (change.tokens is null)::integer
      where ${IS_ROUND} and lease_id || '' = lease;
    elsif change.kind = 'withdraw' then
      delete from open_rounds where ${IS_ROUND};
    else
      if last.sequence is null then
        perform pg_advisory_xact_lock(hashtext('runtime.chains'), own_chain);
        select * into last from ledger where chain = own_chain order by sequence desc limit 1;
        last.sequence := coalesce(last.sequence, 0);
      end if;
      delete from open_rounds where ${IS_ROUND}
        and (select true from ledger where ${IS_ROUND}) is null;
      if not found then
        delete from open_rounds where ${IS_ROUND};
        perform from ledger where change.kind = 'append' and ${IS_ROUND} and hash = ${hashSql("ledger")};
      else
        entry := json_populate_record(null::ledger, change.content);
        entry.chain := own_chain;
        entry.sequence := last.sequence + 1;
        entry.previous_hash := coalesce(last.hash, repeat('0', 64));
        entry.hash := ${hashSql("entry")};
        entries := array_append(entries, entry);
        last := entry;
      end if;
    end if;
    answers := array_append(answers, found);
  end loop;
  if cardinality(entries) > 0 then insert into ledger select * from unnest(entries); end if;
  return answers;
end $$`;

/** One statement, so that a round that is moving from `open_rounds` to the ledger is counted exactly once. */
const STANDINGS: string = `create function standings(queries json) returns setof json ${BY_INDEX} as $$ begin
  return query select json_build_object(
    'tokens', entered.tokens + held.tokens, 'pico_usd', (entered.pico_usd + held.pico_usd)::text,
    'reserved_tokens', held.reserved_tokens, 'reserved_pico_usd', held.reserved_pico_usd::text,
    'recent_runs', recent.runs + held.runs, 'recent_tokens', recent.tokens + held.used_tokens, 'oldest_at', oldest_at
  )
  from rows from (json_to_recordset(queries) as (key text, "budgetSince" text, "recentSince" text))
    with ordinality as asked,
  lateral (
    select coalesce(sum(tokens), 0) as tokens, coalesce(sum(pico_usd), 0) as pico_usd
    from spending where key = asked.key and day >= "budgetSince"
  ) entered,
  lateral (
    select coalesce(sum(runs), 0) as runs, coalesce(sum(tokens), 0) as tokens, min(last_at) as oldest_at
    from pace where "recentSince" is not null and key = asked.key and last_at > "recentSince"
  ) recent,
  lateral (
    select coalesce(sum(tokens) filter (where is_generating = 0), 0) as tokens,
      coalesce(sum(pico_usd) filter (where is_generating = 0), 0) as pico_usd,
      coalesce(sum(tokens) filter (where is_generating = 1), 0) as reserved_tokens,
      coalesce(sum(pico_usd) filter (where is_generating = 1), 0) as reserved_pico_usd,
      count(*) filter (where opens_run and started_at > "recentSince") as runs,
      coalesce(sum(used_tokens), 0) as used_tokens
    from open_rounds where key = asked.key
  ) held
  order by ordinality;
end $$`;

/** Opens rounds, and returns their keys' usage just before. Servers wait for each other only on a shared key. */
const RESERVE_ROUNDS: string = `
create function reserve_rounds(lease text, own_chain integer, changes json, queries json) returns setof json
${BY_INDEX} as $$
declare
  change record;
begin
  perform pg_advisory_xact_lock(hashtext('runtime.keys'), lock)
  from (select distinct hashtext(key) as lock from json_to_recordset(queries) as (key text) order by 1) locks;
  -- What an earlier attempt has opened must not count against itself.
  for change in select * from json_to_recordset(changes) as (run_id text, round integer) loop
    delete from open_rounds where ${IS_ROUND};
  end loop;
  return query select * from standings(queries);
  perform write_rounds(lease, own_chain, changes);
end $$`;

export const LEDGER_FUNCTIONS: readonly string[] = [
  "create function refuse_change() returns trigger language plpgsql as $$ begin raise 'the ledger is append-only'; end $$",
  ADD_SPENDING,
  WRITE_ROUNDS,
  STANDINGS,
  RESERVE_ROUNDS,
];
