import { hash } from "node:crypto";
import { DatabaseSync } from "@photostructure/sqlite";
import { SqliteAdapter, SqliteIntrospector, SqliteQueryCompiler } from "kysely";
import { RuntimeError } from "../../src/errors.ts";
import { createBuilder } from "../../src/store/database.ts";

const sql = createBuilder({
  createAdapter: () => new SqliteAdapter(),
  createIntrospector: (database) => new SqliteIntrospector(database),
  createQueryCompiler: () => new SqliteQueryCompiler(),
});

/** The product's SQL on a real SQLite in memory, which outlives the simulated processes that connect to it. */
export class Disk {
  /** The share of writes that fail. */
  failing = 0;
  #world;
  #sqlite = new DatabaseSync(":memory:");
  #prepared = new Map();

  constructor(world) {
    this.#world = world;
    this.#sqlite.exec("PRAGMA foreign_keys = ON");
    this.#sqlite.function("sha256", { deterministic: true }, (text) => hash("sha256", String(text)));
  }

  all(text, parameters = []) {
    if (!this.#prepared.has(text)) this.#prepared.set(text, this.#sqlite.prepare(text));
    return this.#prepared.get(text).all(...parameters);
  }

  /** A job takes effect some time after it is sent, and is answered some time after that. A crash can come between. */
  connect(slowestMs) {
    const { clock, chance, injects } = this.#world;
    const [there, back] = [0, 1].map(() => clock.pipe(() => chance.between(0, slowestMs)));
    const ask = (job) =>
      new Promise((resolve) =>
        there(() => {
          const answer = (async () => job())();
          answer.catch(() => undefined);
          back(() => resolve(answer));
        }),
      );
    const failure = (code) => new RuntimeError({ code, problem: "The simulated disk failed." });
    const locks = new Set();
    return {
      ...{ kind: "sqlite", location: "a simulated disk", sql, progressMs: 500, fault: undefined },
      read: (query) =>
        ask(() => {
          if (injects("failed read", this.failing / 8)) throw failure("storage_failed");
          const { sql: text, parameters } = query.compile();
          return this.all(text, parameters);
        }),
      write: (queries) =>
        ask(() => {
          if (injects("failed write", this.failing * 0.8)) throw failure("storage_failed");
          const rows = this.#transact(queries.map((query) => query.compile()));
          if (injects("write whose answer is lost", this.failing)) throw failure("ledger_unavailable");
          return rows;
        }),
      // One process lives at a time, so the only locks that are held are its own.
      lock: (name) => ask(() => locks.add(name) && 0),
      isLocked: (name) => ask(() => locks.has(name)),
      close: () => ask(() => locks.clear()),
    };
  }

  close() {
    this.#sqlite.close();
  }

  #transact(statements) {
    this.all("BEGIN");
    try {
      const rows = statements.map(({ sql: text, parameters }) => {
        this.#world.trace(`${text.trimStart().slice(0, 24)} ${parameters}`);
        return this.all(text, parameters);
      });
      this.all("COMMIT");
      return rows;
    } catch (error) {
      this.all("ROLLBACK");
      this.#world.expect(false, `SQLite refused a write: ${error.message}`);
      throw new RuntimeError({ code: "storage_failed", problem: error.message });
    }
  }
}
