import { setMaxListeners } from "node:events";
import type { RunEvent } from "./events.ts";
import type { HarmonyContext } from "./harmony-context.ts";

/** Turns one event into what a reader gets for it. It is given every event in turn, whether or not anyone reads. */
export type Encode<Frame> = (event: RunEvent) => Frame[] | Promise<Frame[]>;

export interface DrivenRun<Frame> {
  /** If `encode` has thrown, this throws the first such error, once the run has settled. */
  readonly frames: AsyncGenerator<Frame[]>;
  /** Resolves when the run has ended, and its last event has been encoded. Never rejects. */
  cancel(): Promise<unknown>;
}

export interface RunWatcher {
  /** The run has settled, and `runEnd` is about to be encoded. */
  onSettled(): void;
  /** That is done too. */
  onEncoded(): void;
}

/**
 * The run advances as it is read. Once it is cancelled (by `cancel`, by a reader who leaves, or by an error of
 * `encode`) it runs to its end by itself, so neither its usage nor what `encode` does with it depends on the reader.
 */
export function drive<Frame>(context: HarmonyContext, encode: Encode<Frame>, watcher: RunWatcher): DrivenRun<Frame> {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal); // The engine listens once for each round.
  const source = context.run(controller.signal);
  const errors: unknown[] = [];
  let reading: Promise<Frame[] | undefined> | undefined;
  let rest: Promise<Frame[]> | undefined;

  async function next(): Promise<Frame[] | undefined> {
    const { value: event, done } = await source.next();
    if (done) return undefined;
    if (event.type === "runEnd") {
      controller.abort(); // No round follows, so the engine may give this run's cache to another.
      watcher.onSettled();
    }
    try {
      return await encode(event);
    } catch (error) {
      errors.push(error);
      return [];
    } finally {
      if (event.type === "runEnd") watcher.onEncoded();
    }
  }

  async function drain(): Promise<Frame[]> {
    controller.abort();
    await reading;
    const batches: Frame[][] = [];
    for (let frames = await next(); frames !== undefined; frames = await next()) batches.push(frames);
    return batches.flat();
  }

  function cancel(): Promise<Frame[]> {
    rest ??= drain();
    return rest;
  }

  async function finish(): Promise<Frame[]> {
    const frames = await cancel();
    if (errors.length > 0) throw errors[0];
    return frames;
  }

  async function* read(): AsyncGenerator<Frame[]> {
    try {
      while (rest === undefined && errors.length === 0) {
        reading = next();
        const frames = await reading;
        if (frames === undefined) return;
        if (frames.length > 0) yield frames;
      }
      yield await finish();
    } finally {
      await finish();
    }
  }

  return { frames: read(), cancel };
}
