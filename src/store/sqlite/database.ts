import { type Compilable, SqliteAdapter, SqliteIntrospector, SqliteQueryCompiler } from "kysely";
import { RuntimeError } from "../../errors.ts";
import { createBuilder, type Database } from "../database.ts";
import { connect } from "./connection.ts";
import type { Batch } from "./worker.ts";

const WATCH_MS: number = 500;

const sql: Database["sql"] = createBuilder({
  createAdapter: () => new SqliteAdapter(),
  createIntrospector: (database) => new SqliteIntrospector(database),
  createQueryCompiler: () => new SqliteQueryCompiler(),
});

export async function openSqlite(path: string): Promise<Database> {
  const connection = await connect(path).catch((error: Error) => {
    const problem = `Cannot open the database ${path}: ${error.message}.`;
    throw new RuntimeError({ code: "storage_failed", problem, remedy: "Choose another folder with --data-dir." });
  });
  let lost: RuntimeError | undefined;
  let watching: NodeJS.Timeout | undefined;

  async function checkFile(): Promise<void> {
    const change = await connection.ask<string | undefined>({ kind: "findChange" });
    if (change === undefined) return;
    clearInterval(watching);
    lost ??= new RuntimeError({
      code: "ledger_unavailable",
      problem: `The database's file has been ${change}, and nothing is served unbilled.`,
      remedy: "Stop the server, put its data folder in order, and start it again.",
    });
  }

  async function run(queries: readonly Compilable[], kind: Batch["kind"]): Promise<unknown[][]> {
    if (lost !== undefined) throw lost;
    const statements = queries.map((query) => query.compile()).map(({ sql, parameters }) => ({ sql, parameters }));
    return connection.ask({ kind, statements });
  }

  return {
    ...{ kind: "sqlite", location: path, sql, progressMs: 500, fault: undefined },
    get lost(): RuntimeError | undefined {
      return lost;
    },
    read: async <Row>(query: Compilable<Row>) => (await run([query], "read"))[0] as Row[],
    write: (queries) => run(queries, "write"),
    async lock(name): Promise<number> {
      await connection.ask({ kind: "lock", name });
      // A check that fails is made again.
      watching ??= setInterval(() => Promise.allSettled([checkFile()]), WATCH_MS).unref();
      return 0;
    },
    isLocked: (name) => connection.ask({ kind: "isLocked", name }),
    async close(): Promise<void> {
      clearInterval(watching);
      await connection.close();
    },
  };
}
