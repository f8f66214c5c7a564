/** A SQLite connection runs one query at a time. With several, one long query does not hold up the rest. */
import type { Compilable } from "kysely";
import PQueue from "p-queue";
import type { Database } from "../store/database.ts";

/** Each read takes a connection that is free. Those after `first` are opened when they are needed, up to `size` in all. */
export function poolReaders(first: Database, open: () => Promise<Database>, size: number): Database {
  const queue = new PQueue({ concurrency: size });
  const idle = [first];

  async function readOnFree<Row>(query: Compilable<Row>, length?: "long"): Promise<Row[]> {
    const database = idle.pop() ?? (await open());
    try {
      return await database.read(query, length);
    } finally {
      idle.push(database);
    }
  }

  return {
    ...first,
    read: (query, length) => queue.add(() => readOnFree(query, length)),
    async close(): Promise<void> {
      await queue.onIdle();
      await Promise.all(idle.map((database) => database.close()));
    },
  };
}
