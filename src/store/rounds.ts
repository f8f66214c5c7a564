/** What the ledger needs from a database. SQLite and PostgreSQL differ too much here to share their SQL. */
import type { EntryContent } from "./entry.ts";

/** What a round has spent, or may still spend. */
export interface Spending {
  readonly tokens: number;
  readonly picoUsd: bigint;
}

/** A key's use of its limits, open rounds included. */
export interface KeyUsage {
  readonly spent: Spending;
  /** What rounds that are still generating may spend at most. */
  readonly reserved: Spending;
  readonly recentRuns: number;
  readonly recentTokens: number;
  /** The time of the oldest use in the rate limit's window. */
  readonly oldestAt: string | null;
}

export interface KeyUsageQuery {
  readonly key: string;
  /** YYYY-MM-DD, in UTC. */
  readonly budgetSince: string;
  /** Undefined if the key has no rate limit. */
  readonly recentSince: string | undefined;
}

export interface Reservation {
  readonly content: EntryContent;
  /** Whether this is its run's first round, which counts as a request for the rate limit. */
  readonly isFirst: boolean;
  readonly promptTokens: number;
  readonly most: Spending;
  /** If the round is open already: the part of `most` that it has used. */
  readonly used?: Spending;
}

export interface RoundStore {
  standing(query: KeyUsageQuery): Promise<KeyUsage>;
  /** With `query`, it replaces the round's earlier reservation, which the usage that it returns leaves out. */
  open(opening: Reservation, query: KeyUsageQuery | undefined): Promise<KeyUsage | undefined>;
  /** Saves progress. `spent` replaces the round's reservation. False if this process no longer owns the round. */
  note(content: EntryContent, usedTokens: number, spent: Spending | undefined): Promise<boolean>;
  append(content: EntryContent): Promise<boolean>;
  withdraw(content: EntryContent): Promise<void>;
  /** The leases that have rounds open. */
  holders(): Promise<string[]>;
  /** Records that lease's open rounds with their last saved progress, and returns how many. */
  recover(holder: string): Promise<number>;
}

export interface KeyUsageRow {
  tokens: number;
  pico_usd: string;
  reserved_tokens: number;
  reserved_pico_usd: string;
  recent_runs: number;
  recent_tokens: number;
  oldest_at: string | null;
}

export const toKeyUsage = (row: KeyUsageRow): KeyUsage => ({
  spent: { tokens: row.tokens, picoUsd: BigInt(row.pico_usd) },
  reserved: { tokens: row.reserved_tokens, picoUsd: BigInt(row.reserved_pico_usd) },
  recentRuns: row.recent_runs,
  recentTokens: row.recent_tokens,
  oldestAt: row.oldest_at,
});
