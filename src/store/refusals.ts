import { sql as raw } from "kysely";
import type { Database } from "./database.ts";
import type { Tables } from "./tables.ts";

const FLUSH_MS: number = 1000;

/** Counts refused requests in memory and writes the sums once a second, so that a flood of them costs one write. */
export class RefusalCounter {
  readonly #database: Database;
  readonly #onError: (error: unknown) => void;
  readonly #pending: Map<string, Tables["refusals"]> = new Map();
  #timer: NodeJS.Timeout | undefined;
  #flushing: Promise<unknown> = Promise.resolve();

  constructor(database: Database, onError: (error: unknown) => void) {
    this.#database = database;
    this.#onError = onError;
  }

  count(key: string, code: string, now: Date): void {
    const day = now.toISOString().slice(0, 10);
    const id = `${key} ${day} ${code}`;
    this.#pending.set(id, { key, day, code, requests: 1 + (this.#pending.get(id)?.requests ?? 0) });
    this.#timer ??= setTimeout(() => this.flush(), FLUSH_MS).unref();
  }

  /** A failed write is not repeated: it may have been applied, and would then count twice. */
  async flush(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    // All servers lock the rows in the same order, so that they cannot deadlock.
    const rows = [...this.#pending].sort(([a], [b]) => (a < b ? -1 : 1));
    this.#pending.clear();
    const additions = rows.map(([, row]) =>
      this.#database.sql
        .insertInto("refusals")
        .values(row)
        .onConflict((on) =>
          on.columns(["key", "day", "code"]).doUpdateSet({ requests: raw`refusals.requests + excluded.requests` }),
        ),
    );
    if (additions.length > 0)
      this.#flushing = this.#flushing.then(() => this.#database.write(additions)).catch(this.#onError);
    await this.#flushing;
  }
}

/** A key's refused requests in a month (YYYY-MM, in UTC), by the error's code. */
export async function readRefusals(database: Database, key: string, month: string): Promise<Record<string, number>> {
  const query = database.sql.selectFrom("refusals").select(["code", "requests"]).where("key", "=", key);
  const byCode: Record<string, number> = {};
  for (const { code, requests } of await database.read(query.where("day", "like", `${month}-%`).orderBy("code")))
    byCode[code] = requests + (byCode[code] ?? 0);
  return byCode;
}
