import { type Compilable, SqliteAdapter, SqliteIntrospector, SqliteQueryCompiler } from "kysely";
import { RuntimeError } from "../../errors.ts";
import { startThread } from "../../thread.ts";
import { createBuilder, type Database } from "../database.ts";
import type { Batch, SqliteJob } from "./worker.ts";

const sql: Database["sql"] = createBuilder({
  createAdapter: () => new SqliteAdapter(),
  createIntrospector: (database) => new SqliteIntrospector(database),
  createQueryCompiler: () => new SqliteQueryCompiler(),
});

export async function openSqlite(path: string): Promise<Database> {
  const thread = await startThread<undefined>("dist/src/store/sqlite/worker.js", path, "storage_failed").catch(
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
    ...{ kind: "sqlite", location: path, sql, progressMs: 500, fault: undefined },
    read: async <Row>(query: Compilable<Row>) => (await run([query], "read"))[0] as Row[],
    write: (queries) => run(queries, "write"),
    lock: (name) => thread.ask({ kind: "lock", name } satisfies SqliteJob).then(() => 0),
    isLocked: (name) => thread.ask({ kind: "isLocked", name } satisfies SqliteJob),
    async close(): Promise<void> {
      await Promise.allSettled([thread.ask({ kind: "close" } satisfies SqliteJob)]);
      await thread.close();
    },
  };
}
