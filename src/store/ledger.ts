import type { Compilable } from "kysely";
import { type Database, statement } from "./database.ts";
import { CONTENT_FIELDS, type Content, canonical, NO_HASH } from "./entry.ts";
import type { Lease } from "./lease.ts";

/** What a round has spent, or may still spend. */
export interface Spending {
  readonly tokens: number;
  readonly picoUsd: bigint;
}

/** A key's use of its limits, open rounds included. */
export interface Standing {
  readonly spent: Spending;
  /** What rounds that are still generating may spend at most. */
  readonly reserved: Spending;
  readonly recentRuns: number;
  readonly recentTokens: number;
  /** When the oldest of the recent use was. */
  readonly oldestAt: string | null;
}

export interface StandingQuery {
  readonly key: string;
  /** YYYY-MM-DD, in UTC. */
  readonly budgetSince: string;
  /** Undefined if the key has no rate limit. */
  readonly recentSince: string | undefined;
}

const IS_ROUND: string = "run_id = ? and round = ?";

/** It adds nothing unless the round is still open, so that no round can be entered twice. */
const APPEND: string = `
  insert into ledger (sequence, previous_hash, hash, ${CONTENT_FIELDS.join()})
  select sequence, previous, sha256(sequence || char(10) || previous || char(10) || ?), ${CONTENT_FIELDS.map(() => "?")}
  from (select
    coalesce((select max(sequence) from ledger), 0) + 1 as sequence,
    coalesce((select hash from ledger order by sequence desc limit 1), '${NO_HASH}') as previous)
  where exists (select 1 from open_rounds where ${IS_ROUND})`;

/** One statement, so that a round which is being entered is seen exactly once. */
const STANDING: string = `
  select * from
    (select total(tokens) as tokens, cast(coalesce(sum(pico_usd), 0) as text) as pico_usd from (
      select tokens, pico_usd from spending where key = ?1 and day >= ?2
      union all select tokens, pico_usd from open_rounds where key = ?1 and not is_generating)),
    (select total(tokens) as reserved_tokens, cast(coalesce(sum(pico_usd), 0) as text) as reserved_pico_usd
      from open_rounds where key = ?1 and is_generating),
    (select total(runs) as recent_runs, total(tokens) as recent_tokens, min(last_at) as oldest_at from (
      select runs, tokens, last_at from pace where key = ?1 and last_at > ?3
      union all select started_at > ?3 and (round = 0 or round = 1 and not exists (
        select 1 from ledger where ledger.run_id = open_rounds.run_id and ledger.round = 0
      )), used_tokens, null from open_rounds where key = ?1))`;

interface StandingRow {
  tokens: number;
  pico_usd: string;
  reserved_tokens: number;
  reserved_pico_usd: string;
  recent_runs: number;
  recent_tokens: number;
  oldest_at: string | null;
}

const standingStatement = ({ key, budgetSince, recentSince }: StandingQuery): Compilable =>
  statement(STANDING, key, budgetSince, recentSince ?? null);

const standingOf = (row: StandingRow): Standing => ({
  spent: { tokens: row.tokens, picoUsd: BigInt(row.pico_usd) },
  reserved: { tokens: row.reserved_tokens, picoUsd: BigInt(row.reserved_pico_usd) },
  recentRuns: row.recent_runs,
  recentTokens: row.recent_tokens,
  oldestAt: row.oldest_at,
});

/** Writes the ledger. An open round's row holds the entry that it is to get if its process dies. */
export class Ledger {
  readonly #database: Database;
  readonly #lease: Lease;

  constructor(database: Database, lease: Lease) {
    this.#database = database;
    this.#lease = lease;
  }

  async standing(query: StandingQuery): Promise<Standing> {
    const [row] = await this.#database.read(standingStatement(query));
    return standingOf(row as StandingRow);
  }

  /** Gives the key's standing just before this round was added to it, if asked. Later rounds will see this one. */
  async open(
    content: Content,
    promptTokens: number,
    most: Spending,
    query?: StandingQuery,
  ): Promise<Standing | undefined> {
    const opening = statement(
      `insert into open_rounds (run_id, round, lease_id, key, started_at, is_generating, used_tokens, tokens, pico_usd, content)
       values (?, ?, ?, ?, ?, 1, ?, ?, ?, ?)`,
      ...[content.run_id, content.round, this.#lease.id, content.key, content.started_at],
      ...[promptTokens, most.tokens, most.picoUsd, JSON.stringify(content)],
    );
    const [rows] = await this.#database.write(query ? [standingStatement(query), opening] : [opening]);
    return query && standingOf(rows?.[0] as StandingRow);
  }

  /** Records how far an admitted round has come. Once it has generated all it will, it reserves only what it spent. */
  async note(content: Content): Promise<void> {
    const usedTokens = (content.input_tokens ?? 0) + (content.output_tokens ?? 0);
    const round = [usedTokens, JSON.stringify(content), content.run_id, content.round];
    const update = `used_tokens = ?, content = ? where ${IS_ROUND}`;
    await this.#database.write([
      content.outcome === "interrupted"
        ? statement(`update open_rounds set ${update}`, ...round)
        : statement(
            `update open_rounds set is_generating = 0, tokens = ?, pico_usd = ?, ${update}`,
            ...[usedTokens, BigInt(content.cost_pico_usd ?? 0), ...round],
          ),
    ]);
  }

  /** False if the round was no longer open, and so had its entry already. */
  async append(content: Content): Promise<boolean> {
    const values = CONTENT_FIELDS.map((field) =>
      field === "repairs" ? JSON.stringify(content[field]) : (content[field] ?? null),
    );
    const [, removed] = await this.#database.write([
      statement(APPEND, canonical(content, 0), ...values, content.run_id, content.round),
      this.#removal(content),
    ]);
    return removed?.length === 1;
  }

  /** For a round that never began. */
  async withdraw(content: Content): Promise<void> {
    await this.#database.write([this.#removal(content)]);
  }

  /** Enters the open rounds of processes that have died, and says how many. */
  async recover(): Promise<number> {
    const open = this.#database.sql.selectFrom("open_rounds");
    let entered = 0;
    for (const { lease_id } of await this.#database.read(open.select("lease_id").distinct())) {
      if (await this.#lease.isHeld(lease_id)) continue;
      const rows = await this.#database.read(open.select("content").where("lease_id", "=", lease_id).orderBy("round"));
      const appended = await Promise.all(rows.map(({ content }) => this.append(JSON.parse(content))));
      entered += appended.filter(Boolean).length;
    }
    return entered;
  }

  #removal({ run_id, round }: Content): Compilable {
    return statement(`delete from open_rounds where ${IS_ROUND} returning round`, run_id, round);
  }
}
