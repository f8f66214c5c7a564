/** Format version 2 adds entries whose counts may be unknown, and tables for requests between processes. */

/** An unknown count adds zero, instead of making the sum null. */
const TOKENS: string = "coalesce(new.input_tokens, 0) + coalesce(new.output_tokens, 0)";

const OPENS_RUN: string = `new.round = 0 or new.round = 1 and
  not exists (select 1 from ledger where run_id = new.run_id and round = 0)`;

const addToPace = (time: string, runs: string, tokens: string, condition: string): string => `
  insert into pace select new.key, unixepoch(${time}) % 64, ${time}, ${runs}, ${tokens} where ${condition}
  on conflict do update set
    runs = excluded.runs + iif(unixepoch(last_at) = unixepoch(excluded.last_at), runs, 0),
    tokens = excluded.tokens + iif(unixepoch(last_at) = unixepoch(excluded.last_at), tokens, 0),
    last_at = max(last_at, excluded.last_at)
  where unixepoch(excluded.last_at) >= unixepoch(last_at)`;

export const VERSION_2: readonly string[] = [
  "alter table ledger add column own_input_tokens integer",
  "alter table ledger add column own_output_tokens integer",
  "alter table ledger add column chain integer not null default 0",
  // SQLite reads the table for any column that a query names and the index lacks, even the one in its condition.
  "create index ledger_inexact on ledger (ended_at, key, model, source, cached_tokens) where cached_tokens is null",
  "alter table open_rounds add column opens_run integer",
  `create table wishes (
    lease_id text not null, response_id text not null references responses (id) on delete cascade, wish text not null,
    primary key (response_id, wish)
  ) strict`,
  `create table relayed_events (
    response_id text not null references responses (id) on delete cascade, next integer not null, events text not null,
    primary key (response_id, next)
  ) strict`,
  "drop trigger ledger_spends",
  `create trigger ledger_spends after insert on ledger when new.key is not null begin
    insert into spending values (new.key, substr(new.ended_at, 1, 10), ${TOKENS}, coalesce(new.cost_pico_usd, 0))
    on conflict do update set tokens = tokens + excluded.tokens, pico_usd = pico_usd + excluded.pico_usd;
    ${addToPace("new.started_at", "1", "0", OPENS_RUN)};
    ${addToPace("new.ended_at", "0", TOKENS, "true")};
  end`,
];
