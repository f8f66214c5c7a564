import {
  type Compilable,
  CompiledQuery,
  DummyDriver,
  Kysely,
  SqliteAdapter,
  SqliteIntrospector,
  SqliteQueryCompiler,
} from "kysely";
import { RuntimeError } from "../errors.ts";
import { startThread } from "../thread.ts";
import type { Batch, Job } from "./sqlite-worker.ts";
import type { Tables } from "./tables.ts";

/**
 * A transaction is handed over whole. It then costs one round trip and holds no lock while the event loop is busy, and
 * those that arrive together share one flush to disk.
 */
export interface Database {
  readonly location: string;
  /** Builds queries, and runs none. */
  readonly sql: Kysely<Tables>;
  read<Row>(query: Compilable<Row>): Promise<Row[]>;
  /** Resolves, with each query's rows, once all of them are on disk. After a failure none is. */
  write(queries: readonly Compilable[]): Promise<unknown[][]>;
  /** Takes a lock with a new name, and holds it until `close` or the death of this process. */
  lock(name: string): Promise<void>;
  isLocked(name: string): Promise<boolean>;
  close(): Promise<void>;
}

/** A query that is written out, where building it each time would cost more than running it, or be harder to read. */
export const statement = (sql: string, ...parameters: unknown[]): Compilable => ({
  compile: () => ({ ...EMPTY, sql, parameters }),
});
const EMPTY: CompiledQuery = CompiledQuery.raw("");

const sql: Kysely<Tables> = new Kysely<Tables>({
  dialect: {
    createAdapter: () => new SqliteAdapter(),
    createDriver: () => new DummyDriver(),
    createIntrospector: (database) => new SqliteIntrospector(database),
    createQueryCompiler: () => new SqliteQueryCompiler(),
  },
});

export async function openSqlite(path: string): Promise<Database> {
  const thread = await startThread<undefined>("dist/src/store/sqlite-worker.js", path, "storage_failed").catch(
    (error: Error) => {
      const problem = `Cannot open the database ${path}: ${error.message}.`;
      throw new RuntimeError({ code: "storage_failed", problem, remedy: "Choose another folder with --data-dir." });
    },
  );
  const run = (queries: readonly Compilable[], kind: Batch["kind"]): Promise<unknown[][]> => {
    const statements = queries.map((query) => query.compile()).map(({ sql, parameters }) => ({ sql, parameters }));
    return thread.ask({ kind, statements } satisfies Batch);
  };
  return {
    location: path,
    sql,
    read: async <Row>(query: Compilable<Row>) => (await run([query], "read"))[0] as Row[],
    write: (queries) => run(queries, "write"),
    lock: (name) => thread.ask({ kind: "lock", name } satisfies Job),
    isLocked: (name) => thread.ask({ kind: "isLocked", name } satisfies Job),
    async close(): Promise<void> {
      await Promise.allSettled([thread.ask({ kind: "close" } satisfies Job)]);
      await thread.close();
    },
  };
}
