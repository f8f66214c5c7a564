import { type Compilable, CompiledQuery, type Dialect, DummyDriver, Kysely } from "kysely";
import type { RuntimeError } from "../errors.ts";
import type { Tables } from "./tables.ts";

export type Statement = Pick<CompiledQuery, "sql" | "parameters">;

export interface PostgresSettings {
  readonly connections: number;
  readonly waitSeconds: number;
  readonly leaseSeconds: number;
  readonly progressSeconds: number;
}

/**
 * A transaction is submitted as one list of queries. It then costs one round trip and holds no lock while the event
 * loop is busy, and transactions that arrive together share one flush to disk.
 */
export interface Database {
  readonly kind: "sqlite" | "postgres";
  /** Safe to display: it contains no password. */
  readonly location: string;
  /** Builds queries, and runs none. */
  readonly sql: Kysely<Tables>;
  /** How often the ledger saves a round's progress to this database. */
  readonly progressMs: number;
  /** Why the database is unreachable, if it is. */
  readonly fault: string | undefined;
  /** Set once its file has been deleted or replaced. Every query then fails with this, until a restart. */
  readonly lost?: RuntimeError | undefined;
  /** Retried if the connection is lost. A `long` query has no time limit. */
  read<Row>(query: Compilable<Row>, length?: "long"): Promise<Row[]>;
  /**
   * Resolves once the transaction is on disk, with each query's rows, unless those were lost with a connection. It is
   * atomic, and never applied twice. Its outcome is unknown only after a `ledger_unavailable` error.
   */
  write(queries: readonly Compilable[]): Promise<unknown[][]>;
  /** Takes a lock with a new name, held until `close` or until this process dies. Returns the chain to write to. */
  lock(name: string): Promise<number>;
  isLocked(name: string): Promise<boolean>;
  close(): Promise<void>;
}

/**
 * Raw SQL, for when the query builder would cost more than the query, or be harder to read. Both databases take
 * parameters as `?1`, and only SQLite as `?`.
 */
export const statement = (sql: string, ...parameters: unknown[]): Compilable => ({
  compile: () => ({ ...EMPTY, sql, parameters }),
});
const EMPTY: CompiledQuery = CompiledQuery.raw("");

export const createBuilder = (dialect: Omit<Dialect, "createDriver">): Kysely<Tables> =>
  new Kysely<Tables>({ dialect: { ...dialect, createDriver: () => new DummyDriver() } });
