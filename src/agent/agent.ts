import { setMaxListeners } from "node:events";
import { RuntimeError } from "../errors.ts";
import { closeModel } from "../model/round-source.ts";
import type { RunLabel } from "../usage/round-entry.ts";
import type { RunEvent } from "./events.ts";
import { HarmonyContext } from "./harmony-context.ts";
import type { AgentParts, RunRequest } from "./request.ts";
import { RunQueue } from "./run-queue.ts";

/** Turns one event into what a reader gets for it. It is given every event in turn, whether or not anyone reads. */
export type Encode<Frame> = (event: RunEvent) => Frame[] | Promise<Frame[]>;

/** Starts runs, and sees each one to its end. */
export class Agent {
  readonly parts: AgentParts;
  /** Each live run's way to cancel it and wait until it has settled. */
  readonly #live: Set<() => Promise<unknown>> = new Set();
  readonly #queue: RunQueue;
  /** How each open run gives up its place in the queue. */
  readonly #leaving: WeakMap<HarmonyContext, () => void> = new WeakMap();
  #isClosed: boolean = false;

  constructor(parts: AgentParts) {
    this.parts = parts;
    this.#queue = new RunQueue(parts.limits.runs, parts.nowMs);
  }

  /** Rejects a request that cannot be served. The run must then be started, or abandoned. */
  async open(request: RunRequest, label: RunLabel, signal: AbortSignal | undefined): Promise<HarmonyContext> {
    this.#checkOpen();
    const leave = this.#queue.enter(label.key);
    const isCancelled = (): boolean => this.#isClosed || signal?.aborted === true;
    const opening = HarmonyContext.open(this.parts, request, label, isCancelled).then(async (context) => {
      if (this.#isClosed) await context.abandon();
      this.#checkOpen();
      this.#leaving.set(context, leave);
      return context;
    });
    opening.catch(leave);
    const settled = (): Promise<unknown> => Promise.allSettled([opening]);
    this.#live.add(settled);
    return opening.finally(() => this.#live.delete(settled));
  }

  /** In place of `start`. Never throws. */
  async abandon(context: HarmonyContext): Promise<void> {
    this.#leaving.get(context)?.();
    await context.abandon();
  }

  /**
   * The run advances as it is read. Once it is cancelled (by a signal, by a reader who leaves, or by `close`) it
   * runs to its end by itself, so neither its usage nor what `encode` does with it depends on the reader.
   */
  start<Frame>(
    context: HarmonyContext,
    encode: Encode<Frame>,
    signals: readonly AbortSignal[],
  ): AsyncGenerator<Frame[]> {
    const controller = new AbortController();
    setMaxListeners(0, controller.signal); // The engine listens once for each round.
    const source = context.run(controller.signal);
    let reading: Promise<Frame[] | undefined> | undefined;
    let rest: Promise<Frame[]> | undefined;

    const next = async (): Promise<Frame[] | undefined> => {
      const { value: event, done } = await source.next();
      if (done) return undefined;
      if (event.type !== "runEnd") return encode(event);
      controller.abort(); // No round follows, so the engine may give this run's cache to another.
      this.#leaving.get(context)?.();
      try {
        return await encode(event);
      } finally {
        this.#live.delete(cancel);
        for (const signal of signals) signal.removeEventListener("abort", cancel);
      }
    };
    const drain = async (): Promise<Frame[]> => {
      controller.abort();
      await Promise.allSettled([reading]);
      const batches: Frame[][] = [];
      for (let frames = await next(); frames !== undefined; frames = await next()) batches.push(frames);
      return batches.flat();
    };
    const cancel = (): Promise<Frame[]> => {
      rest ??= drain();
      return rest;
    };

    this.#live.add(cancel);
    for (const signal of signals) signal.addEventListener("abort", cancel);
    if (signals.some(({ aborted }) => aborted) || this.#isClosed) void cancel();

    return (async function* read(): AsyncGenerator<Frame[]> {
      try {
        while (rest === undefined) {
          reading = next();
          const frames = await reading;
          if (frames === undefined) return;
          if (frames.length > 0) yield frames;
        }
        yield await rest;
      } finally {
        await cancel();
      }
    })();
  }

  /** Cancels and settles every run, then stops the meter, the tools and the model. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#live].map((cancel) => cancel()));
    const { model, tools, meter, containers } = this.parts;
    await containers.close();
    await Promise.all([closeModel(model), ...[meter, ...tools.values()].map((part) => part.close())]);
  }

  #checkOpen(): void {
    if (this.#isClosed) throw new RuntimeError({ code: "unavailable", problem: "The runtime is shutting down." });
  }
}
