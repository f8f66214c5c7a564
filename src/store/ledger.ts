import type { Database } from "./database.ts";
import type { EntryContent } from "./entry.ts";
import type { Lease } from "./lease.ts";
import { PostgresRounds } from "./postgres/rounds.ts";
import type { KeyUsage, KeyUsageQuery, Reservation, RoundStore } from "./rounds.ts";
import { SqliteRounds } from "./sqlite/rounds.ts";

/** Writes the ledger. An open round's row holds the entry to record if its process dies. */
export class Ledger {
  /** How often to save a generating round's progress. */
  readonly progressMs: number;
  readonly #rounds: RoundStore;
  readonly #lease: Lease;

  constructor(database: Database, lease: Lease) {
    this.progressMs = database.progressMs;
    this.#rounds = new (database.kind === "postgres" ? PostgresRounds : SqliteRounds)(database, lease);
    this.#lease = lease;
  }

  standing(query: KeyUsageQuery): Promise<KeyUsage> {
    return this.#rounds.standing(query);
  }

  /** With `query`, returns the key's usage just before this round was added. Later rounds will see this one. */
  open(opening: Reservation, query?: KeyUsageQuery): Promise<KeyUsage | undefined> {
    return this.#rounds.open(opening, query);
  }

  /**
   * Saves an admitted round's progress. Unless it is generating, it then reserves only what it has spent. False if
   * another process has presumed this one dead, and recovered the round.
   */
  note(content: EntryContent, isGenerating: boolean = content.outcome === "interrupted"): Promise<boolean> {
    const tokens = content.spent_tokens ?? 0;
    const spent = isGenerating ? undefined : { tokens, picoUsd: BigInt(content.spent_pico_usd ?? 0) };
    return this.#rounds.note(content, tokens, spent);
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
