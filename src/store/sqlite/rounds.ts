import type { Compilable } from "kysely";
import { type Database, statement } from "../database.ts";
import { CONTENT_FIELDS, canonicalJson, canonicalValue, type EntryContent, NO_HASH } from "../entry.ts";
import type { Lease } from "../lease.ts";
import {
  type KeyUsage,
  type KeyUsageQuery,
  type KeyUsageRow,
  type Reservation,
  type RoundStore,
  type Spending,
  toKeyUsage,
} from "../rounds.ts";

const IS_ROUND: string = "run_id = ? and round = ?";

/** Inserts only if the round is still open, so that no round is recorded twice. */
const APPEND: string = `
  insert into ledger (sequence, previous_hash, hash, ${CONTENT_FIELDS.join()})
  select sequence, previous, sha256(sequence || char(10) || previous || char(10) || ?), ${CONTENT_FIELDS.map(() => "?")}
  from (select
    coalesce((select max(sequence) from ledger), 0) + 1 as sequence,
    coalesce((select hash from ledger order by sequence desc limit 1), '${NO_HASH}') as previous)
  where exists (select 1 from open_rounds where ${IS_ROUND})`;

/** One statement, so that a round moving to the ledger is counted exactly once. It scans the open rounds once. */
const STANDING: string = `
  select
    entered.tokens + held.tokens as tokens, cast(entered.pico_usd + held.pico_usd as text) as pico_usd,
    reserved_tokens, cast(reserved_pico_usd as text) as reserved_pico_usd,
    recent.runs + held.runs as recent_runs, recent.tokens + used_tokens as recent_tokens, oldest_at
  from
    (select total(tokens) as tokens, coalesce(sum(pico_usd), 0) as pico_usd
      from spending where key = ?1 and day >= ?2) entered,
    (select total(runs) as runs, total(tokens) as tokens, min(last_at) as oldest_at
      from pace where key = ?1 and last_at > ?3) recent,
    (select
      total(tokens) filter (where not is_generating) as tokens,
      coalesce(sum(pico_usd) filter (where not is_generating), 0) as pico_usd,
      total(tokens) filter (where is_generating) as reserved_tokens,
      coalesce(sum(pico_usd) filter (where is_generating), 0) as reserved_pico_usd,
      count(*) filter (where started_at > ?3 and coalesce(opens_run, round <= 1)) as runs,
      total(used_tokens) as used_tokens
      from open_rounds where key = ?1) held`;

const keyUsageSql = ({ key, budgetSince, recentSince }: KeyUsageQuery): Compilable =>
  statement(STANDING, key, budgetSince, recentSince ?? null);

/** SQLite allows only one writer at a time anyway, so every entry goes into chain 0. */
export class SqliteRounds implements RoundStore {
  readonly #database: Database;
  readonly #lease: Lease;

  constructor(database: Database, lease: Lease) {
    this.#database = database;
    this.#lease = lease;
  }

  async standing(query: KeyUsageQuery): Promise<KeyUsage> {
    const [row] = await this.#database.read(keyUsageSql(query));
    return toKeyUsage(row as KeyUsageRow);
  }

  async open(
    { content, isFirst, promptTokens, most }: Reservation,
    query: KeyUsageQuery | undefined,
  ): Promise<KeyUsage | undefined> {
    const opening = statement(
      `insert into open_rounds (run_id, round, lease_id, key, started_at, opens_run, is_generating, used_tokens, tokens, pico_usd, content)
       values (?, ?, ?, ?, ?, ?, 1, ?, ?, ?, ?)`,
      ...[content.run_id, content.round, this.#lease.id, content.key, content.started_at, Number(isFirst)],
      ...[promptTokens, most.tokens, most.picoUsd, JSON.stringify(content)],
    );
    const writes = query ? [this.#removal(content), keyUsageSql(query), opening] : [opening];
    const [, rows] = await this.#database.write(writes);
    return query && toKeyUsage(rows?.[0] as KeyUsageRow);
  }

  /** A lease here ends only with its process, so nobody else can have taken the round. */
  async note(content: EntryContent, usedTokens: number, spent: Spending | undefined): Promise<boolean> {
    const round = [usedTokens, JSON.stringify(content), content.run_id, content.round];
    const update = `used_tokens = ?, content = ? where ${IS_ROUND}`;
    await this.#database.write([
      spent === undefined
        ? statement(`update open_rounds set ${update}`, ...round)
        : statement(
            `update open_rounds set is_generating = 0, tokens = ?, pico_usd = ?, ${update}`,
            ...[spent.tokens, spent.picoUsd, ...round],
          ),
    ]);
    return true;
  }

  async append(content: EntryContent): Promise<boolean> {
    const values = CONTENT_FIELDS.map((field) => content[field] ?? null).map((value) =>
      typeof value === "object" && value !== null ? canonicalValue(value) : value,
    );
    const [, removed] = await this.#database.write([
      statement(APPEND, canonicalJson(content, 0), ...values, content.run_id, content.round),
      this.#removal(content),
    ]);
    return removed?.length === 1;
  }

  async withdraw(content: EntryContent): Promise<void> {
    await this.#database.write([this.#removal(content)]);
  }

  async holders(): Promise<string[]> {
    const rows = await this.#database.read(this.#database.sql.selectFrom("open_rounds").select("lease_id").distinct());
    return rows.map(({ lease_id }) => lease_id);
  }

  async recover(holder: string): Promise<number> {
    const open = this.#database.sql.selectFrom("open_rounds").select("content").where("lease_id", "=", holder);
    const rows = await this.#database.read(open.orderBy("round"));
    return (await Promise.all(rows.map(({ content }) => this.append(JSON.parse(content))))).filter(Boolean).length;
  }

  #removal({ run_id, round }: EntryContent): Compilable {
    return statement(`delete from open_rounds where ${IS_ROUND} returning round`, run_id, round);
  }
}
