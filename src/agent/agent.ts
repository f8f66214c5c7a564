import { RuntimeError } from "../errors.ts";
import { closeModel } from "../model/round-source.ts";
import type { RunLabel } from "../usage/round-entry.ts";
import { drive, type Encode } from "./drive.ts";
import { HarmonyContext } from "./harmony-context.ts";
import type { AgentParts, RunRequest } from "./request.ts";
import { RunQueue } from "./run-queue.ts";

export type { Encode };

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

  /** Any of the signals cancels the run, as does a reader who leaves, or `close`. It is settled all the same. */
  start<Frame>(
    context: HarmonyContext,
    encode: Encode<Frame>,
    signals: readonly AbortSignal[],
  ): AsyncGenerator<Frame[]> {
    const { frames, cancel } = drive(context, encode, {
      onSettled: () => this.#leaving.get(context)?.(),
      onEncoded: () => {
        this.#live.delete(cancel);
        for (const signal of signals) signal.removeEventListener("abort", cancel);
      },
    });
    this.#live.add(cancel);
    for (const signal of signals) signal.addEventListener("abort", cancel);
    if (signals.some(({ aborted }) => aborted) || this.#isClosed) void cancel();
    return frames;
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
