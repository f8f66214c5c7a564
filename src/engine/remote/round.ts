import { RuntimeError } from "../../errors.ts";
import type { EngineEvent, Generation, Guide } from "../engine.ts";
import type { StreamUpdate } from "./protocol.ts";
import { malformedReply } from "./replies.ts";

export type AttemptEvent = EngineEvent & Pick<StreamUpdate, "isGuess">;

const isAllowed = (mask: Uint32Array, id: number): boolean => (((mask[id >> 5] ?? 0) >>> (id & 31)) & 1) === 1;

export const constraintError = ({ param }: Guide, code: string, problem: string): RuntimeError =>
  new RuntimeError({
    ...{ code, param, problem: `${param ?? "A constraint"} ${problem}` },
    remedy: "docs/engines.md says what each engine needs for constraints.",
  });

/** One attempt at a round. Turns a server's stream into engine events, and checks its counts against ours. */
export class RoundAttempt {
  /** The ids that have been passed on. */
  readonly output: number[] = [];
  /** The server has said that no more ids follow. */
  isFinished: boolean = false;
  /** The server went past a stop id or the token limit, so the connection must be closed. */
  hasOverrun: boolean = false;
  readonly #generation: Generation;
  readonly #maxCachedTokens: number;
  readonly #startMs: number = performance.now();
  #cachedTokens: number | null = null;
  #hasResponded: boolean = false;
  #isAdmitted: boolean = false;
  #isPromptScored: boolean = false;

  constructor(generation: Generation, maxCachedTokens: number) {
    this.#generation = generation;
    this.#maxCachedTokens = maxCachedTokens;
  }

  /** The output has reached a stop id or the token limit. */
  get isFull(): boolean {
    const { maxTokens, stopIds } = this.#generation;
    return this.output.length >= maxTokens || stopIds.includes(this.output.at(-1) ?? -1);
  }

  /** Returns no events before the first token, so that the round can still fail over to another replica. */
  take(update: StreamUpdate): AttemptEvent[] {
    const { ids, scores, promptScores, promptTokens, cachedTokens, outputTokens, isGuess, isLast = false } = update;
    const sentTokens = this.#generation.prompt.length;
    if (promptTokens !== undefined && promptTokens !== sentTokens)
      throw malformedReply(`it read a prompt of ${promptTokens} tokens, and was sent ${sentTokens}`);
    const before = this.output.length;
    if (outputTokens !== undefined && outputTokens !== before + ids.length)
      throw malformedReply(`it counts ${outputTokens} tokens of output, and has sent ${before + ids.length}`);
    const atMs = performance.now();
    const events: AttemptEvent[] = [];
    if (cachedTokens !== undefined && this.#cachedTokens === null) {
      this.#cachedTokens = Math.min(cachedTokens, this.#maxCachedTokens);
      if (this.#isAdmitted) events.push({ type: "cached", cachedTokens: this.#cachedTokens, atMs });
    }
    this.#hasResponded = true;
    this.isFinished ||= isLast;
    if (ids.length > 0 || isLast) events.push(...this.admission(), ...this.#takePromptScores(promptScores, atMs));
    for (const id of ids) if (!this.isFull) this.output.push(id);
    const kept = this.output.slice(before);
    this.hasOverrun = kept.length < ids.length;
    if (kept.length > 0) events.push({ type: "tokens", ids: kept, scores, atMs, isGuess });
    return events;
  }

  /** The servers send them with the first token. */
  #takePromptScores(scores: StreamUpdate["promptScores"] = [], atMs: number): EngineEvent[] {
    const { scoresPrompt, prompt } = this.#generation;
    if (!scoresPrompt || this.#isPromptScored) return [];
    if (scores.length !== prompt.length - 1)
      throw malformedReply(`it scored ${scores.length} tokens after the first, of a prompt of ${prompt.length}`);
    this.#isPromptScored = true;
    return [{ type: "promptScores", scores, atMs }];
  }

  /** The `admitted` event, once, if the server has begun on the prompt. It carries the time of the request. */
  admission(): EngineEvent[] {
    if (this.#isAdmitted || !this.#hasResponded) return [];
    this.#isAdmitted = true;
    return [{ type: "admitted", cachedTokens: this.#cachedTokens, atMs: this.#startMs }];
  }
}

/**
 * Fails at the first id that breaks the guide. A server may be configured to ignore grammars, and applies them more
 * loosely: it cannot tell a control token from its spelling, or one stop id from another.
 */
export async function* verifyGuide(
  events: AsyncIterable<AttemptEvent>,
  guide: Guide,
  stopIds: readonly number[],
): AsyncGenerator<EngineEvent> {
  let last: number | undefined;
  for await (const event of events) {
    if (event.type !== "tokens" || event.isGuess) yield event;
    else
      for (const [at, id] of event.ids.entries()) {
        const mask = await guide.allowedAfter(last);
        if (!(stopIds.includes(id) ? stopIds : [id]).some((it) => isAllowed(mask, it)))
          throw constraintError(guide, "engine_failed", "was not enforced by the engine, whose output broke it.");
        last = id;
        yield { ...event, ids: [id], scores: event.scores?.slice(at, at + 1) };
      }
  }
}
