/** Lends a thread to one open database. Starting a thread takes longer than most commands' queries, so it is used again. */
import { RuntimeError } from "../../errors.ts";
import { startThread, type Thread } from "../../thread.ts";
import type { SqliteJob } from "./worker.ts";

const MAX_IDLE_THREADS: number = 2;
const idle: Thread<undefined>[] = [];

export interface Connection {
  ask<T>(job: SqliteJob): Promise<T>;
  close(): Promise<void>;
}

export async function connect(path: string): Promise<Connection> {
  const thread =
    idle.pop() ?? (await startThread<undefined>("dist/src/store/sqlite/worker.js", null, "storage_failed"));
  thread.keepProcessAlive(true);
  await thread.ask({ kind: "open", path } satisfies SqliteJob).catch(async (error: unknown) => {
    await thread.close();
    throw error;
  });

  let closing: Promise<void> | undefined;
  async function close(): Promise<void> {
    const [closed] = await Promise.allSettled([thread.ask({ kind: "close" } satisfies SqliteJob)]);
    if (closed.status === "rejected" || idle.length === MAX_IDLE_THREADS) return thread.close();
    thread.keepProcessAlive(false);
    idle.push(thread);
  }

  return {
    async ask<T>(job: SqliteJob): Promise<T> {
      // By now, the thread may have another database open.
      if (closing !== undefined)
        throw new RuntimeError({ code: "storage_failed", problem: "The runtime has been closed." });
      return thread.ask(job);
    },
    close: () => (closing ??= close()),
  };
}
