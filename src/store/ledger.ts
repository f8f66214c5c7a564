import { type Database, statement } from "./database.ts";
import type { EntryContent } from "./entry.ts";
import type { Lease } from "./lease.ts";
import { PostgresRounds } from "./postgres/rounds.ts";
import type { KeyUsage, KeyUsageQuery, Reservation, RoundStore, Spending } from "./rounds.ts";
import { SqliteRounds } from "./sqlite/rounds.ts";

/** The inner limit keeps it from reading the whole ledger for a model that has no rounds. */
const LATEST_ROUNDS: string = `
  select input_tokens, cached_tokens, output_tokens, cast(upstream_cost_pico_usd as text) as upstream_cost_pico_usd
  from (
    select model, ended_at, input_tokens, cached_tokens, output_tokens, upstream_cost_pico_usd
    from ledger order by ended_at desc limit 1000
  ) latest where model = ?1 order by ended_at desc`;

export type ChargedRound = Pick<
  EntryContent,
  "input_tokens" | "cached_tokens" | "output_tokens" | "upstream_cost_pico_usd"
>;

/** Writes the ledger. An open round's row holds the entry to record if its process dies. */
export class Ledger {
  /** How often to save a generating round's progress. */
  readonly progressMs: number;
  readonly #database: Database;
  readonly #rounds: RoundStore;
  readonly #lease: Lease;

  constructor(database: Database, lease: Lease) {
    this.progressMs = database.progressMs;
    this.#rounds = new (database.kind === "postgres" ? PostgresRounds : SqliteRounds)(database, lease);
    this.#database = database;
    this.#lease = lease;
  }

  /** Why nothing can be written any more, if so. */
  get lost(): Database["lost"] {
    return this.#database.lost;
  }

  standing(query: KeyUsageQuery): Promise<KeyUsage> {
    return this.#rounds.standing(query);
  }

  /** The counts and the provider's costs of a model's recent rounds, latest first. */
  async latestRounds(model: string): Promise<ChargedRound[]> {
    return (await this.#database.read(statement(LATEST_ROUNDS, model))) as ChargedRound[];
  }

  /** With `query`, returns the key's usage just before this round was added. Later rounds will see this one. */
  open(opening: Reservation, query?: KeyUsageQuery): Promise<KeyUsage | undefined> {
    return this.#rounds.open(opening, query);
  }

  /**
   * Saves an admitted round's progress. Once generation has ended, the round reserves only what it spent. False if
   * another process has presumed this one dead, and recovered the round.
   */
  note(content: EntryContent): Promise<boolean> {
    const tokens = content.spent_tokens ?? 0;
    const spent = { tokens, picoUsd: BigInt(content.spent_pico_usd ?? 0) };
    return this.#rounds.note(content, tokens, content.outcome === "interrupted" ? undefined : spent);
  }

  /** Counts a generating round as having spent this, and as reserving nothing, until it is opened again. */
  async pause(content: EntryContent, spent: Spending): Promise<void> {
    await this.#rounds.note(content, spent.tokens, spent);
  }

  /** False if the round was no longer open, and so had an entry already. */
  append(content: EntryContent): Promise<boolean> {
    return this.#rounds.append(content);
  }

  /** Removes an open round that never began, without an entry. */
  withdraw(content: EntryContent): Promise<void> {
    return this.#rounds.withdraw(content);
  }

  /** Records the open rounds of processes that have died, and returns how many. */
  async recover(): Promise<number> {
    let entered = 0;
    for (const holder of await this.#rounds.holders())
      if (!(await this.#lease.isHeld(holder))) entered += await this.#rounds.recover(holder);
    return entered;
  }
}
