import { setTimeout } from "node:timers/promises";
import pg from "pg";
import { errorMessage, RuntimeError } from "../../errors.ts";
import type { PostgresSettings, Statement } from "../database.ts";

const CONNECT_MS: number = 5000;
const RETRY_MS: number = 200;

/** Transient SQLSTATEs: lost connection, deadlock, too many connections, restart, and a primary turned standby. */
const TRANSIENT: RegExp = /^(?:08|40|53300|57P0[1235]|25006)/;

/** The budgets need each statement to see what was committed while it waited, and a commit must be on disk. */
const SESSION: string = `
  set search_path = runtime;
  set default_transaction_isolation = 'read committed';
  select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off'`;

/** Parses big integers as numbers. Money needs all 64 bits, so queries always cast it to text. */
const TYPES: pg.TypeOverrides = new pg.TypeOverrides();
for (const type of [pg.types.builtins.INT8, pg.types.builtins.NUMERIC]) TYPES.setTypeParser(type, Number);

/** PostgreSQL's text cannot hold a NUL. What must be kept exactly is stored as JSON, which escapes it. */
const storable = (value: unknown): unknown => (typeof value === "string" ? value.replaceAll("\0", "\ufffd") : value);

export async function runQuery(
  client: pg.ClientBase,
  { sql, parameters }: Statement,
  limitMs?: number,
): Promise<unknown[]> {
  const query = { text: sql.replace(/\?(?=\d)/g, "$"), values: parameters.map(storable), query_timeout: limitMs };
  return (await client.query(query)).rows;
}

/** A host that has several addresses fails with one error for each, and no message of its own. */
export const errorReason = (error: unknown): string =>
  errorMessage(error instanceof AggregateError ? error.errors[0] : error);

const isTransient = (error: unknown): boolean =>
  !(error instanceof pg.DatabaseError) || TRANSIENT.test(error.code ?? "");

export const storageError = (error: unknown): RuntimeError =>
  new RuntimeError({ code: "storage_failed", problem: `The database failed: ${errorReason(error)}.` });

/** A pool that waits out a restart of the database. Its errors never quote the URL, which may hold a password. */
export class Connections {
  readonly #pool: pg.Pool;
  readonly #waitMs: number;

  constructor(url: string, { connections, waitSeconds }: Pick<PostgresSettings, "connections" | "waitSeconds">) {
    this.#waitMs = waitSeconds * 1000;
    this.#pool = new pg.Pool({
      connectionString: url,
      fallback_application_name: "harmony-runtime",
      max: connections,
      connectionTimeoutMillis: CONNECT_MS,
      idleTimeoutMillis: 60_000,
      keepAlive: true,
      keepAliveInitialDelayMillis: 10_000,
      pipeline: true,
      types: TYPES,
      onConnect: (client) => client.query(SESSION),
    });
    // A connection that is lost fails its queries too, and the pool drops it.
    this.#pool.on("error", () => undefined).on("connect", (client) => client.on("error", () => undefined));
  }

  /** One attempt, which fails with the driver's own error. */
  async once<T>(use: (client: pg.ClientBase) => Promise<T>): Promise<T> {
    const client = await this.#pool.connect();
    try {
      const result = await use(client);
      client.release();
      return result;
    } catch (error) {
      client.release(true);
      throw error;
    }
  }

  /** Retries `use` after a transient failure. The failed attempt may or may not have taken effect. */
  async withRetries<T>(use: (client: pg.ClientBase, limitMs: number) => Promise<T>): Promise<T> {
    const deadlineMs = performance.now() + this.#waitMs;
    for (;;) {
      try {
        return await this.once((client) => use(client, this.#waitMs));
      } catch (error) {
        if (!isTransient(error) || this.#pool.ending) throw storageError(error);
        if (performance.now() > deadlineMs) {
          // Clients may see this message, and a system error's own message contains the database's address.
          const reason =
            error instanceof pg.DatabaseError
              ? error.message
              : ((error as NodeJS.ErrnoException).code ?? errorReason(error));
          const problem = `The database has been out of reach for ${this.#waitMs / 1000} s: ${reason}.`;
          throw new RuntimeError({ code: "ledger_unavailable", problem });
        }
      }
      await setTimeout(RETRY_MS * (0.5 + Math.random()));
    }
  }

  async close(): Promise<void> {
    if (!this.#pool.ending) await this.#pool.end();
  }
}

/** Pipelines all statements, so no lock is held while this process is busy. After a failure, COMMIT rolls back. */
export async function transaction(
  client: pg.ClientBase,
  statements: readonly Statement[],
  limitMs?: number,
): Promise<unknown[][]> {
  const all = [{ sql: "begin", parameters: [] }, ...statements, { sql: "commit", parameters: [] }];
  const outcomes = await Promise.allSettled(all.map((statement) => runQuery(client, statement, limitMs)));
  const rows = outcomes.map((outcome) => {
    if (outcome.status === "rejected") throw outcome.reason;
    return outcome.value;
  });
  return rows.slice(1, -1);
}
