import { type Compilable, CompiledQuery, type Dialect, DummyDriver, Kysely } from "kysely";
import type { Tables } from "./tables.ts";

export type Statement = Pick<CompiledQuery, "sql" | "parameters">;

export interface PostgresSettings {
  readonly connections: number;
  readonly waitSeconds: number;
  readonly leaseSeconds: number;
  readonly progressSeconds: number;
}

/**
 * A transaction is handed over whole. It then costs one round trip and holds no lock while the event loop is busy, and
 * those that arrive together share one flush to disk.
 */
export interface Database {
  readonly kind: "sqlite" | "postgres";
  /** Fit to be shown. */
  readonly location: string;
  /** Builds queries, and runs none. */
  readonly sql: Kysely<Tables>;
  /** How often the ledger notes a round's progress here. */
  readonly progressMs: number;
  /** Why it is out of reach, while that is so. */
  readonly fault: string | undefined;
  /** It is repeated if its connection is lost. One that is `long` has no time limit. */
  read<Row>(query: Compilable<Row>, length?: "long"): Promise<Row[]>;
  /**
   * Resolves once all of it is on disk, with each query's rows, unless those were lost with a connection. It takes
   * effect whole or not at all, and never twice. Only after `ledger_unavailable` is it not known which.
   */
  write(queries: readonly Compilable[]): Promise<unknown[][]>;
  /** Takes a lock with a new name, and holds it until `close` or the death of this process. Gives the chain to write. */
  lock(name: string): Promise<number>;
  isLocked(name: string): Promise<boolean>;
  close(): Promise<void>;
}

/**
 * A query that is written out, where building it each time would cost more than running it, or be harder to read.
 * Both databases take parameters as `?1`, and only SQLite as `?`.
 */
export const statement = (sql: string, ...parameters: unknown[]): Compilable => ({
  compile: () => ({ ...EMPTY, sql, parameters }),
});
const EMPTY: CompiledQuery = CompiledQuery.raw("");

export const builderFor = (dialect: Omit<Dialect, "createDriver">): Kysely<Tables> =>
  new Kysely<Tables>({ dialect: { ...dialect, createDriver: () => new DummyDriver() } });
