import type { OutputEvent } from "../../harmony/output.ts";
import type { Engine, Sampling } from "../engine/engine.ts";
import type { RoundCounts } from "../usage/counts.ts";
import type { Conversation, FollowUp } from "./conversation.ts";
import type { Opening, PromptFormat } from "./format.ts";

export type ModelEvent =
  { readonly type: "promptAdmitted"; readonly inputTokens: number; readonly cachedTokens: number } | OutputEvent;

/**
 * The ids of one run. They are only ever appended to: each round's prompt is the last one's, its sampled ids exactly,
 * and what the runtime added. Rendering again would move tokens, miss the cache and skew the counts.
 */
export class Transcript {
  readonly #engine: Engine;
  readonly #format: PromptFormat;
  readonly #conversation: Conversation;
  readonly #nowMs: () => number;
  #ids: number[];
  #opening: Opening;
  #appendedTokens: number = 0;
  #admitted: { readonly inputTokens: number; readonly cachedTokens: number } | undefined;
  #timesMs: { admitted: number; first?: number; last?: number } = { admitted: 0 };

  constructor(
    { engine, format }: { engine: Engine; format: PromptFormat },
    conversation: Conversation,
    opening: Opening,
    nowMs: () => number,
  ) {
    this.#nowMs = nowMs;
    this.#engine = engine;
    this.#format = format;
    this.#conversation = conversation;
    this.#opening = opening;
    this.#ids = [...opening.ids];
  }

  /** How many more tokens the context can take. */
  get roomTokens(): number {
    return this.#engine.contextTokens - this.#ids.length;
  }

  /** The current round's counts so far. Undefined until the engine has admitted its prompt. */
  get counts(): RoundCounts | undefined {
    return (
      this.#admitted && {
        ...this.#admitted,
        toolOutputTokens: this.#appendedTokens,
        split: { ...this.#opening.reader.split },
      }
    );
  }

  /** How many tokens the current round has generated. */
  get outputTokens(): number {
    return this.#ids.length - (this.#admitted?.inputTokens ?? this.#ids.length);
  }

  /** From admission to the current round's first token, and from there to its last. */
  get timing(): { prefillMs: number; decodeMs: number } {
    const { admitted, first = admitted, last = first } = this.#timesMs;
    return { prefillMs: first - admitted, decodeMs: last - first };
  }

  /** Generates one round, and returns whether the model ended it. Counts hold however it ends. */
  async *generate(maxTokens: number, sampling: Sampling, signal: AbortSignal): AsyncGenerator<ModelEvent, boolean> {
    const { reader } = this.#opening;
    const prompt = [...this.#ids];
    const generation = { prompt, maxTokens, sampling, stopIds: this.#format.stopIds };
    try {
      for await (const event of this.#engine.generate(generation, signal)) {
        if (event.type === "admitted") {
          this.#admitted = { inputTokens: prompt.length, cachedTokens: event.cachedTokens };
          this.#timesMs = { admitted: this.#nowMs() };
          yield { type: "promptAdmitted", ...this.#admitted };
          continue;
        }
        this.#timesMs.last = this.#nowMs();
        this.#timesMs.first ??= this.#timesMs.last;
        for (const id of event.ids) {
          this.#ids.push(id);
          yield* reader.push(id);
          if (reader.isDone) return true;
        }
      }
      return false;
    } finally {
      if (!reader.isDone && this.#admitted !== undefined) yield* reader.cut();
    }
  }

  /** Prepares the next round. */
  async append(followUp: FollowUp): Promise<void> {
    this.#admitted = undefined;
    this.#opening = await this.#format.resume(this.#conversation, followUp, this.#ids.at(-1) ?? -1);
    this.#ids = this.#ids.concat(this.#opening.ids);
    this.#appendedTokens = this.#opening.ids.length;
  }
}
