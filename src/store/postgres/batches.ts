import { setImmediate } from "node:timers/promises";
import { RuntimeError } from "../../errors.ts";

export const MAX_BATCH: number = 500;

interface Waiting<Job, Result> {
  readonly job: Job;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/** Jobs that arrive while `run` is busy go into its next call together, in order, and so share one commit. */
export function batchCalls<Job, Result>(run: (jobs: Job[]) => Promise<Result[]>): (job: Job) => Promise<Result> {
  const queue: Waiting<Job, Result>[] = [];
  let isBusy = false;

  async function settle(batch: readonly Waiting<Job, Result>[]): Promise<void> {
    try {
      const results = await run(batch.map(({ job }) => job));
      for (const [index, { resolve }] of batch.entries()) resolve(results[index] as Result);
    } catch (error) {
      if (error instanceof RuntimeError && error.code === "ledger_unavailable") throw error;
      if (batch.length === 1) return batch[0]?.reject(error);
      // One job that the database refuses must not fail the others.
      await settle(batch.slice(0, batch.length >> 1));
      await settle(batch.slice(batch.length >> 1));
    }
  }

  async function work(): Promise<void> {
    isBusy = true;
    for (await setImmediate(); queue.length > 0; await setImmediate()) {
      const batch = queue.splice(0, MAX_BATCH);
      await settle(batch).catch((error: unknown) => {
        // The queued jobs fail too: they have waited for the database just as long.
        for (const { reject } of [...batch, ...queue.splice(0)]) reject(error);
      });
    }
    isBusy = false;
  }

  return (job) =>
    new Promise((resolve, reject) => {
      queue.push({ job, resolve, reject });
      if (!isBusy) void work();
    });
}
