/** Format version 1. tables.ts says what the columns hold. */
const SUMMED: string = `model, round, input_tokens, billed_cached_tokens, output_tokens, reasoning_tokens, tool_calls,
  tool_rate_pico_usd, cost_pico_usd`;

/** A request counts from its first entry. Otherwise one that stops after round 0 would escape the rate limit. */
const OPENS_RUN: string = `new.round = 0 or new.round = 1 and
  not exists (select 1 from ledger where run_id = new.run_id and round = 0)`;

const addToPace = (time: string, runs: string, tokens: string, condition: string): string => `
  insert into pace select new.key, unixepoch(${time}) % 64, ${time}, ${runs}, ${tokens} where ${condition}
  on conflict do update set
    runs = excluded.runs + iif(unixepoch(last_at) = unixepoch(excluded.last_at), runs, 0),
    tokens = excluded.tokens + iif(unixepoch(last_at) = unixepoch(excluded.last_at), tokens, 0),
    last_at = max(last_at, excluded.last_at)
  where unixepoch(excluded.last_at) >= unixepoch(last_at)`;

export const VERSION_1: readonly string[] = [
  "create table secrets (name text primary key, value text not null) strict",
  `create table keys (
    name text primary key, secret_hash text not null unique, hint text not null, admin integer not null,
    created_at text not null, revoked_at text, limits text not null
  ) strict`,

  `create table responses (
    id text primary key, owner text not null, expires_ms integer not null, previous_id text references responses (id),
    conversation_id text, conversation_end integer, lease_id text, body text, events text
  ) strict`,
  "create index responses_by_expiry on responses (expires_ms)",
  "create index responses_by_previous on responses (previous_id)",
  `create table conversations (
    id text primary key, owner text not null, created_ms integer not null, metadata text not null
  ) strict`,
  `create table items (
    position integer primary key autoincrement, id text not null, owner text not null,
    response_id text references responses (id) on delete cascade,
    conversation_id text references conversations (id) on delete cascade,
    is_output integer not null, body text not null
  ) strict`,
  "create index items_by_id on items (id)",
  "create index items_by_response on items (response_id)",
  "create index items_by_conversation on items (conversation_id)",

  `create table files (
    id text primary key, owner text not null, name text not null, purpose text not null, container_id text,
    size_bytes integer not null, created_ms integer not null, expires_ms integer not null, content blob
  ) strict`,
  "create index files_by_owner on files (owner, container_id)",
  "create index files_by_expiry on files (expires_ms)",

  `create table open_rounds (
    run_id text not null, round integer not null, lease_id text not null, key text, started_at text not null,
    is_generating integer not null, used_tokens integer not null, tokens integer not null, pico_usd integer not null,
    content text not null, primary key (run_id, round)
  ) strict`,
  `create table ledger (
    sequence integer primary key, version integer not null, run_id text not null, round integer not null,
    choice integer, key text, model text not null, api text not null, started_at text not null, ended_at text not null,
    prefill_ms integer, decode_ms integer, outcome text not null, source text not null,
    input_tokens integer, cached_tokens integer, billed_cached_tokens integer, output_tokens integer,
    analysis_tokens integer, commentary_tokens integer, final_tokens integer, framing_tokens integer,
    reasoning_tokens integer, tool_output_tokens integer, context_tokens integer,
    tool text, tool_calls integer not null, tool_ms integer, repairs text not null, cache_rule text not null,
    price_source text, input_rate_pico_usd integer, cached_rate_pico_usd integer, output_rate_pico_usd integer,
    reasoning_rate_pico_usd integer, tool_rate_pico_usd integer, cost_pico_usd integer,
    previous_hash text not null, hash text not null
  ) strict`,
  "create unique index ledger_by_run on ledger (run_id, round)",
  `create index ledger_by_time on ledger (ended_at, key, ${SUMMED})`,
  `create index ledger_by_key on ledger (key, ended_at, ${SUMMED})`,
  ...["update", "delete"].map(
    (change) => `create trigger ledger_no_${change} before ${change} on ledger
      begin select raise(abort, 'the ledger is append-only'); end`,
  ),
  `create table spending (
    key text not null, day text not null, tokens integer not null, pico_usd integer not null, primary key (key, day)
  ) strict, without rowid`,
  `create table pace (
    key text not null, slot integer not null, last_at text not null, runs integer not null, tokens integer not null,
    primary key (key, slot)
  ) strict, without rowid`,
  `create trigger ledger_spends after insert on ledger when new.key is not null begin
    insert into spending values (
      new.key, substr(new.ended_at, 1, 10), coalesce(new.input_tokens + new.output_tokens, 0), coalesce(new.cost_pico_usd, 0)
    ) on conflict do update set tokens = tokens + excluded.tokens, pico_usd = pico_usd + excluded.pico_usd;
    ${addToPace("new.started_at", "1", "0", OPENS_RUN)};
    ${addToPace("new.ended_at", "0", "coalesce(new.input_tokens + new.output_tokens, 0)", "true")};
  end`,
];
