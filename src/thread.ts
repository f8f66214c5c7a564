import { type ResourceLimits, Worker } from "node:worker_threads";
import { type Problem, RuntimeError, toProblem } from "./errors.ts";
import { packagePath } from "./package-path.ts";

/** A worker sends its greeting, then one reply to each message, in order. Replies may come batched in arrays. */
export type ThreadReply<T> = { readonly value: T } | { readonly failure: Problem };

/** Workers allocate only short-lived objects, and by default each would grow a 48 MB young generation. */
const LIMITS: ResourceLimits = { maxYoungGenerationSizeMb: 6 };

export interface Thread<Greeting> {
  readonly greeting: Greeting;
  readonly isAlive: boolean;
  ask<T>(message: unknown): Promise<T>;
  /** Whether it stops the process from exiting, as it does at first. */
  keepProcessAlive(keeps: boolean): void;
  close(): Promise<void>;
}

export interface ThreadRole {
  /** It takes work that is too slow for the thread that everyone needs, and so has a lower priority. */
  readonly isSpare?: boolean;
}

/** Runs a script of this package in a worker thread. If the worker dies, every `ask` rejects with `failureCode`. */
export async function startThread<Greeting>(
  script: string,
  workerData: unknown,
  failureCode: string,
  { isSpare = false }: ThreadRole = {},
): Promise<Thread<Greeting>> {
  const entry = packagePath(isSpare ? "dist/src/spare-thread.js" : script);
  const worker = new Worker(entry, { workerData, argv: [packagePath(script)], execArgv: [], resourceLimits: LIMITS });
  const waiting: ((reply: ThreadReply<unknown>) => void)[] = [];
  let gone: ThreadReply<never> | undefined;
  let isClosing = false;
  const fail = (error: unknown): void => {
    gone ??= { failure: toProblem(error, failureCode) };
    for (const answer of waiting.splice(0)) answer(gone);
  };
  worker.on("message", (sent: ThreadReply<unknown> | ThreadReply<unknown>[]) => {
    for (const reply of Array.isArray(sent) ? sent : [sent]) waiting.shift()?.(reply);
  });
  worker.on("error", fail);
  worker.on("exit", () => fail(new Error("The runtime has been closed.")));

  async function next<T>(): Promise<T> {
    const reply = gone ?? (await new Promise<ThreadReply<unknown>>((resolve) => waiting.push(resolve)));
    if ("failure" in reply) throw new RuntimeError(reply.failure);
    return reply.value as T;
  }

  return {
    greeting: await next<Greeting>(),
    get isAlive(): boolean {
      return gone === undefined && !isClosing;
    },
    ask<T>(message: unknown): Promise<T> {
      worker.postMessage(message);
      return next();
    },
    keepProcessAlive: (keeps) => (keeps ? worker.ref() : worker.unref()),
    async close(): Promise<void> {
      isClosing = true;
      await worker.terminate();
    },
  };
}
