import { setMaxListeners } from "node:events";
import { RuntimeError } from "../errors.ts";
import type { RunEvent, RunResult } from "./events.ts";
import { type AgentParts, HarmonyContext, type RunRequest } from "./harmony-context.ts";

export interface RunOptions {
  readonly signal?: AbortSignal;
  /** Called once, however the run ends, and whether or not anyone is still reading. */
  onSettled(result: RunResult): void;
}

/** Starts runs, and sees each one to its end. */
export class Agent {
  readonly parts: AgentParts;
  /** Each live run's way to cancel it and wait until it has settled. */
  readonly #live: Set<() => Promise<unknown>> = new Set();
  #isClosed: boolean = false;

  constructor(parts: AgentParts) {
    this.parts = parts;
  }

  /**
   * The run advances as it is read. Once it is cancelled (by the signal, by a reader who leaves, or by `close`) it
   * runs to its end by itself, so its usage never depends on the reader.
   */
  async start(request: RunRequest, { signal, onSettled }: RunOptions): Promise<AsyncGenerator<RunEvent>> {
    this.#checkOpen();
    const context = await HarmonyContext.open(this.parts, request);
    this.#checkOpen();
    const controller = new AbortController();
    setMaxListeners(0, controller.signal); // The engine listens once for each round.
    const source = context.run(controller.signal);
    let rest: Promise<RunEvent[]> | undefined;

    const next = async (): Promise<RunEvent | undefined> => {
      const event: RunEvent | undefined = (await source.next()).value;
      if (event?.type !== "runEnd") return event;
      this.#live.delete(cancel);
      signal?.removeEventListener("abort", cancel);
      controller.abort(); // No round follows, so the engine may give this run's cache to another.
      onSettled(event.result);
      return event;
    };
    const drain = async (): Promise<RunEvent[]> => {
      controller.abort();
      const events: RunEvent[] = [];
      for (let event = await next(); event !== undefined; event = await next()) events.push(event);
      return events;
    };
    const cancel = (): Promise<RunEvent[]> => {
      rest ??= drain();
      return rest;
    };

    this.#live.add(cancel);
    signal?.addEventListener("abort", cancel);
    if (signal?.aborted) void cancel();

    return (async function* read(): AsyncGenerator<RunEvent> {
      try {
        while (rest === undefined) {
          const event = await next();
          if (event === undefined) return;
          yield event;
        }
        yield* await rest;
      } finally {
        await cancel();
      }
    })();
  }

  /** Cancels and settles every run, then stops the tools and the model. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#live].map((cancel) => cancel()));
    const { model, tools } = this.parts;
    await Promise.all([model.engine, model.tokenizer, ...tools.values()].map((part) => part.close()));
  }

  #checkOpen(): void {
    if (this.#isClosed) throw new RuntimeError({ code: "unavailable", problem: "The runtime is shutting down." });
  }
}
