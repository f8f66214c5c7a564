/** Format version 3: entries of version 3, which say what they take of a budget, each key's refusals, and shared history. */
import {
  buildHistorySchema,
  RELEASED_COLUMNS,
  STORED_BYTES,
  UPDATED_TABLES,
  UPGRADE_QUOTAS,
} from "../history/schema.ts";

const TEXT_COLUMNS: string = "kind prompt_change reason end_user project tags upstream_id upstream_model service_tier";
const INTEGER_COLUMNS: string =
  "upstream_cost_pico_usd cache_write_tokens cache_write_rate_pico_usd spent_tokens spent_pico_usd";

/** A process of an earlier release may have left an open round, whose entry has no `spent_` fields. */
const TOKENS: string = "coalesce(new.spent_tokens, coalesce(new.input_tokens, 0) + coalesce(new.output_tokens, 0))";
const PICO_USD: string = "coalesce(new.spent_pico_usd, new.cost_pico_usd, 0)";

const OPENS_RUN: string = `new.kind is not 'adjustment' and (new.round = 0 or new.round = 1 and
  not exists (select 1 from ledger where run_id = new.run_id and round = 0))`;

const addToPace = (time: string, runs: string, tokens: string, condition: string): string => `
  insert into pace select new.key, unixepoch(${time}) % 64, ${time}, ${runs}, ${tokens} where ${condition}
  on conflict do update set
    runs = excluded.runs + iif(unixepoch(last_at) = unixepoch(excluded.last_at), runs, 0),
    tokens = excluded.tokens + iif(unixepoch(last_at) = unixepoch(excluded.last_at), tokens, 0),
    last_at = max(last_at, excluded.last_at)
  where unixepoch(excluded.last_at) >= unixepoch(last_at)`;

/** The columns that a total reads. */
const SUMMED: string = `model, round, input_tokens, billed_cached_tokens, output_tokens, reasoning_tokens, tool_calls,
  tool_rate_pico_usd, cost_pico_usd, kind, cache_write_tokens`;

const HISTORY: readonly string[] = buildHistorySchema({
  ...{
    text: "text",
    integer: "integer",
    bytes: "blob",
    serial: "integer primary key autoincrement",
    options: "strict",
  },
  heldIds: `select position, node.atom as held_id from items, json_tree(items.body) node
    where instr(body, '_id":') and node.key in ('file_id', 'container_id') and node.type = 'text'`,
});

const addBytes = (row: string, bytes: string): string =>
  `insert into storage values (${row}.owner, 0, ${bytes}) on conflict do update set bytes = bytes + excluded.bytes;`;

const release = (column: string): string =>
  `insert into released (owner, hash) select old.owner, old.${column} where old.${column} is not null;`;

const TRIGGERS: readonly string[] = Object.entries(STORED_BYTES).flatMap(([table, bytes]) => {
  const trigger = (change: string, ...steps: string[]): string =>
    `create trigger ${table}_${change} after ${change} on ${table} begin ${steps.join(" ")} end`;
  return [
    trigger("insert", addBytes("new", bytes("new"))),
    trigger("delete", addBytes("old", `-(${bytes("old")})`), ...(RELEASED_COLUMNS[table] ?? []).map(release)),
    ...(UPDATED_TABLES.includes(table)
      ? [trigger("update", addBytes("new", `${bytes("new")} - (${bytes("old")})`))]
      : []),
  ];
});

export const VERSION_3: readonly string[] = [
  ...TEXT_COLUMNS.split(" ").map((name) => `alter table ledger add column ${name} text`),
  ...INTEGER_COLUMNS.split(" ").map((name) => `alter table ledger add column ${name} integer`),
  ...["by_time", "by_key", "inexact"].map((index) => `drop index ledger_${index}`),
  `create index ledger_by_time on ledger (ended_at, key, ${SUMMED})`,
  `create index ledger_by_key on ledger (key, ended_at, ${SUMMED})`,
  "create index ledger_inexact on ledger (ended_at, key, model, source, cached_tokens, kind) where cached_tokens is null",
  "drop trigger ledger_spends",
  `create trigger ledger_spends after insert on ledger when new.key is not null begin
    insert into spending values (new.key, substr(new.ended_at, 1, 10), ${TOKENS}, ${PICO_USD})
    on conflict do update set tokens = tokens + excluded.tokens, pico_usd = pico_usd + excluded.pico_usd;
    ${addToPace("new.started_at", "1", "0", OPENS_RUN)};
    ${addToPace("new.ended_at", "0", TOKENS, "true")};
  end`,
  `create table refusals (
    key text not null, day text not null, code text not null, requests integer not null, primary key (key, day, code)
  ) strict`,
  ...HISTORY,
  ...TRIGGERS,
  `update keys set limits = json_set(limits, '$.storage_mb', storage_mb) from ${UPGRADE_QUOTAS} where owner = name`,
];
