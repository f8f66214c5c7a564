import { randomUUID } from "node:crypto";
import { type Compilable, PostgresAdapter, PostgresIntrospector, PostgresQueryCompiler } from "kysely";
import pg from "pg";
import { RuntimeError } from "../../errors.ts";
import { createBuilder, type Database, type PostgresSettings, type Statement, statement } from "../database.ts";
import { migrate } from "../migrations.ts";
import { Connections, errorReason, runQuery, transaction } from "./connections.ts";
import { Leases } from "./leases.ts";
import { POSTGRES_V1 } from "./version-1.ts";
import { POSTGRES_V2 } from "./version-2.ts";

/** Never change a migration that has been released. */
const MIGRATIONS: readonly (readonly string[])[] = [POSTGRES_V1, POSTGRES_V2];

/** Far longer than any write is retried for. */
const RECEIPT_LIFE_MS: number = 3_600_000;
const TIDY_EVERY_MS: number = 60_000;

const sql: Database["sql"] = createBuilder({
  createAdapter: () => new PostgresAdapter(),
  createIntrospector: (database) => new PostgresIntrospector(database),
  createQueryCompiler: () => new PostgresQueryCompiler(),
});

const compiled = (queries: readonly Compilable[]): Statement[] => queries.map((query) => query.compile());

export interface Postgres extends Database {
  /** Runs one transaction, with no time limit and no retry. It is committed if `use` resolves. */
  inTransaction(use: (run: (query: Compilable) => Promise<unknown[]>) => Promise<void>): Promise<void>;
}

/** Creates or migrates the schema as needed. Fails at once if the database is unreachable. */
export async function openPostgres(url: string, settings: PostgresSettings): Promise<Postgres> {
  const connections = new Connections(url, settings);
  let location = "that databaseUrl names";
  try {
    const { host, port, database } = new pg.Client(url);
    location = `postgres://${host}:${port}/${database}`;
    await connections.once((client) => prepare(client, location));
  } catch (error) {
    await connections.close();
    if (error instanceof RuntimeError) throw error;
    const problem = `Cannot open the database ${location}: ${errorReason(error)}.`;
    const remedy = "Check that it is up, and the address, user and password in databaseUrl.";
    throw new RuntimeError({ code: "storage_failed", problem, remedy });
  }
  const leases = new Leases(url, settings, connections);
  return {
    ...{ kind: "postgres", location, sql, progressMs: settings.progressSeconds * 1000 },
    get fault(): string | undefined {
      return leases.fault;
    },
    read<Row>(query: Compilable<Row>, length?: "long"): Promise<Row[]> {
      const text = query.compile();
      const rows = connections.withRetries((client, limitMs) => runQuery(client, text, length ? undefined : limitMs));
      return rows as Promise<Row[]>;
    },
    write: createWriter(connections),
    inTransaction: (use) =>
      connections.once(async (client) => {
        await client.query("begin");
        await use((query) => runQuery(client, query.compile()));
        await client.query("commit");
      }),
    lock: (name) => leases.take(name),
    isLocked: (name) => leases.isHeld(name),
    close: () => leases.close().finally(() => connections.close()),
  };
}

/** Writes nothing to a database that is up to date, so a read-only role can audit it. */
async function prepare(client: pg.ClientBase, location: string): Promise<void> {
  const [found] = (
    await client.query(`select current_setting('server_encoding') as encoding,
      to_regnamespace('runtime') is null as lacks_schema, to_regclass('runtime.migrations') is null as is_new`)
  ).rows;
  if (found.encoding !== "UTF8") {
    const problem = `The database ${location} has the encoding ${found.encoding}, which cannot hold all text.`;
    throw new RuntimeError({ code: "storage_failed", problem, remedy: "Create one with ENCODING 'UTF8'." });
  }
  if (found.is_new)
    await client.query(`select pg_advisory_xact_lock(hashtext('runtime.migrations'));
      ${found.lacks_schema ? "create schema if not exists runtime;" : ""}
      create table if not exists runtime.migrations (version integer primary key)`);
  const read = <Row>(query: Compilable<Row>): Promise<Row[]> => runQuery(client, query.compile()) as Promise<Row[]>;
  await migrate({ location, sql, read, write: (queries) => transaction(client, compiled(queries)) }, MIGRATIONS);
}

/**
 * If a connection is lost during a commit, the outcome is unknown. So each write inserts a receipt (an idempotency
 * key), and a retry that finds the receipt does nothing.
 */
function createWriter(connections: Connections): Database["write"] {
  let tidiedAtMs = 0;
  return (queries) => {
    const nowMs = Date.now();
    const receipt = statement("insert into receipts values (?1, ?2)", nowMs, randomUUID());
    const statements = compiled([receipt, ...queries]);
    if (nowMs - tidiedAtMs > TIDY_EVERY_MS) {
      tidiedAtMs = nowMs;
      const tidying = statement("delete from receipts where made_ms < ?1", nowMs - RECEIPT_LIFE_MS).compile();
      connections.once((client) => runQuery(client, tidying, TIDY_EVERY_MS)).catch(() => undefined);
    }
    return connections.withRetries((client, limitMs) =>
      transaction(client, statements, limitMs).then(
        (rows) => rows.slice(1),
        (error: pg.DatabaseError) =>
          error.constraint === "receipts_pkey" ? queries.map(() => []) : Promise.reject(error),
      ),
    );
  };
}
