/** What the ledger needs of a database. The two write it in ways too different to share their SQL. */
import type { Content } from "./entry.ts";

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

export interface Opening {
  readonly content: Content;
  /** Of its run, which it then counts as for the rate limit. */
  readonly isFirst: boolean;
  readonly promptTokens: number;
  readonly most: Spending;
}

export interface Rounds {
  standing(query: StandingQuery): Promise<Standing>;
  open(opening: Opening, query: StandingQuery | undefined): Promise<Standing | undefined>;
  /** `spent` takes the place of what it has reserved. False if the round is no longer this process's. */
  note(content: Content, usedTokens: number, spent: Spending | undefined): Promise<boolean>;
  append(content: Content): Promise<boolean>;
  withdraw(content: Content): Promise<void>;
  /** The leases that have rounds open. */
  holders(): Promise<string[]>;
  /** Enters that lease's open rounds as they were last noted, and says how many. */
  recover(holder: string): Promise<number>;
}

export interface StandingRow {
  tokens: number;
  pico_usd: string;
  reserved_tokens: number;
  reserved_pico_usd: string;
  recent_runs: number;
  recent_tokens: number;
  oldest_at: string | null;
}

export const standingOf = (row: StandingRow): Standing => ({
  spent: { tokens: row.tokens, picoUsd: BigInt(row.pico_usd) },
  reserved: { tokens: row.reserved_tokens, picoUsd: BigInt(row.reserved_pico_usd) },
  recentRuns: row.recent_runs,
  recentTokens: row.recent_tokens,
  oldestAt: row.oldest_at,
});
