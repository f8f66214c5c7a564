import type { RunEvent } from "../../agent/events.ts";

/**
 * Turns a run's events into frames, with back-pressure. If the run is cancelled, its client leaves, or `read` throws,
 * the remaining events are drained at once, so that billing, logging and storage never depend on the client.
 */
export class RunStream<Frame> {
  readonly #events: AsyncIterator<RunEvent>;
  readonly #read: (event: RunEvent) => Frame[] | Promise<Frame[]>;
  readonly #controller: AbortController;
  readonly #errors: unknown[] = [];
  #reading: Promise<Frame[] | undefined> | undefined;
  #rest: Promise<Frame[]> | undefined;

  /** `controller` cancels the run that produces the events. */
  constructor(
    events: AsyncIterator<RunEvent>,
    read: (event: RunEvent) => Frame[] | Promise<Frame[]>,
    controller: AbortController,
  ) {
    this.#events = events;
    this.#read = read;
    this.#controller = controller;
  }

  /** Reads the first event, and rejects if the run is refused. A later error is thrown once the run has ended. */
  async start(): Promise<AsyncGenerator<Frame[]>> {
    this.#reading = this.#next();
    const first = await this.#reading;
    if (this.#errors.length > 0) await this.#finish();
    return this.#frames(first);
  }

  /** Resolves when the last event has been read. Never rejects. */
  cancel(): Promise<Frame[]> {
    this.#rest ??= this.#readRest();
    return this.#rest;
  }

  async *#frames(first: Frame[] | undefined): AsyncGenerator<Frame[]> {
    try {
      for (let frames = first; frames !== undefined; frames = await this.#reading) {
        if (frames.length > 0) yield frames;
        if (this.#rest !== undefined || this.#errors.length > 0) return yield await this.#finish();
        this.#reading = this.#next();
      }
    } finally {
      await this.#finish();
    }
  }

  async #next(): Promise<Frame[] | undefined> {
    try {
      const { value: event, done } = await this.#events.next();
      return done ? undefined : await this.#read(event);
    } catch (error) {
      this.#errors.push(error);
      return [];
    }
  }

  async #readRest(): Promise<Frame[]> {
    this.#controller.abort();
    await this.#reading;
    const batches: Frame[][] = [];
    for (let frames = await this.#next(); frames !== undefined; frames = await this.#next()) batches.push(frames);
    return batches.flat();
  }

  async #finish(): Promise<Frame[]> {
    const frames = await this.cancel();
    if (this.#errors.length > 0) throw this.#errors[0];
    return frames;
  }
}
