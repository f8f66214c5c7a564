import type { Channel, OutputEvent } from "../../harmony/message.ts";
import type { PromptProgress, Sampling } from "../engine/engine.ts";
import type { RoundGrammar } from "../grammar/plan.ts";
import { countedFromIds, type RoundCounts } from "../usage/counts.ts";
import type { Conversation, FollowUp, Turn } from "./conversation.ts";
import type { OutputReader } from "./formats/format.ts";
import { LogprobTagger, pairScores, type ScoredEvent, type TokenScores } from "./logprobs.ts";
import { encodeHints, type Model } from "./model.ts";
import type { Prompt } from "./prompt.ts";
import { planAfter } from "./round-plan.ts";
import { type RoundText, toOutputSpans, toSpans } from "./round-text.ts";
import { type PastRound, readTurns } from "./round-turns.ts";
import { StopScanner } from "./stop-scanner.ts";
import { decodeIds, encodeWithin } from "./tokenizer/tokenizer.ts";

export type Admission = Pick<RoundCounts, "inputTokens" | "cachedTokens">;

export type ModelEvent = ({ readonly type: "promptAdmitted" } & Admission) | PromptProgress | TokenScores | ScoredEvent;

export interface Decoding {
  readonly sampling: Sampling;
  readonly stopSequences?: readonly string[];
  /** Asks for the score of each token of text, with this many alternatives. */
  readonly topLogprobs?: number;
  /** With `topLogprobs`, asks for `tokenScores` events. */
  readonly scoresPrompt?: boolean;
  readonly cacheOwner?: string | null;
}

/**
 * What ended a round: the model, a provider's filter, the runtime, its token limit or a cancellation (`cut`), its key's
 * budget, a stop sequence, or a failure before any output, after which it is to be sent again.
 */
export type Stop =
  | { readonly by: "model" | "filter" | "interruption" | "cut" | "budget" | "lostAttempt" }
  | { readonly by: "sequence"; readonly sequence: string };

/** Output of the model that its provider has refused, or that breaks a grammar which no engine could enforce. */
export interface RejectedCall {
  readonly recipient: string;
  /** What the model is told. */
  readonly fault: string;
  readonly repair: "rejected_output" | "invalid_arguments";
}

/** How much output a key's budget has set aside for the round so far. */
export interface OutputBudget {
  readonly reservedTokens: number;
  /** False if the budget is spent. */
  reserveMore(usedTokens: number): Promise<boolean>;
}

export interface RoundRequest extends Decoding {
  readonly maxTokens: number;
  /** `maxTokens` is what the key's budget has left, and not a limit that the client set. */
  readonly isBudgetCapped: boolean;
  readonly budget: OutputBudget;
  /** Called after each token of a message other than the answer. True ends the round there. */
  shouldInterrupt(channel: Exclude<Channel, "final">): boolean;
}

/**
 * The ids of one answer. They are only ever appended to: each round's prompt is the previous prompt, its sampled ids,
 * and what the runtime added. Rendering again could change tokens, miss the cache and skew the counts.
 */
export class Transcript {
  readonly conversation: Conversation;
  /** The current round began inside the answer. */
  opensAnswer: boolean;
  isOver: boolean = false;
  readonly #model: Model;
  readonly #nowMs: () => number;
  #ids: number[];
  readonly #pastRounds: PastRound[] = [];
  /** The length of the current round's prompt. */
  #promptTokens: number;
  #newReader: () => OutputReader;
  #reader: OutputReader;
  #grammar: RoundGrammar | undefined;
  #hints: number[][] | undefined;
  #appendedTokens: number;
  #admitted: Admission | undefined;
  #interruptedIn: Channel | undefined;
  #timesMs: { admitted: number; first?: number; last?: number } = { admitted: 0 };

  constructor(model: Model, prompt: Prompt, nowMs: () => number, appendedTokens: number = 0) {
    this.#appendedTokens = appendedTokens;
    this.conversation = prompt.conversation;
    this.opensAnswer = prompt.opensAnswer;
    this.#nowMs = nowMs;
    this.#model = model;
    this.#ids = prompt.ids.slice();
    this.#promptTokens = prompt.ids.length;
    this.#newReader = prompt.newReader;
    this.#reader = prompt.newReader();
    this.#grammar = prompt.grammar;
  }

  get roomTokens(): number {
    return this.#model.engine.contextTokens - this.#ids.length;
  }

  get counts(): RoundCounts | undefined {
    return (
      this.#admitted && {
        ...this.#admitted,
        toolOutputTokens: this.#appendedTokens,
        ...countedFromIds(this.#reader.split),
      }
    );
  }

  /** How many tokens the current round has generated. */
  get outputTokens(): number {
    return this.#ids.length - (this.#admitted?.inputTokens ?? this.#ids.length);
  }

  get reasoningTokens(): number {
    return this.#reader.split.analysis;
  }

  /** From admission to the current round's first token, and from there to its last. */
  get timing(): { prefillMs: number; decodeMs: number } {
    const { admitted, first = admitted, last = first } = this.#timesMs;
    return { prefillMs: first - admitted, decodeMs: last - first };
  }

  declaredName(recipient: string): string {
    return this.#model.format.declaredName(recipient);
  }

  async *generate(order: RoundRequest, signal: AbortSignal): AsyncGenerator<ModelEvent, Stop> {
    const { engine, format, tokenizer, grammars } = this.#model;
    const { maxTokens, sampling, topLogprobs, scoresPrompt, cacheOwner, budget, stopSequences = [] } = order;
    const reader = this.#reader;
    const tagger = topLogprobs === undefined || scoresPrompt ? undefined : new LogprobTagger(tokenizer);
    const stops = stopSequences.length === 0 ? undefined : new StopScanner(stopSequences);
    const refine = (events: OutputEvent[]): ScoredEvent[] => {
      const scored = tagger === undefined ? events : events.map((event) => tagger.tag(event));
      return stops === undefined ? scored : scored.flatMap((event) => stops.scan(event));
    };

    const prompt = this.#ids.slice();
    const guide = this.#grammar && grammars.guide(this.#grammar);
    if (engine.isDrafting) this.#hints ??= await encodeHints(this.#model, this.conversation);
    const hints = this.#hints;
    const generation = { prompt, maxTokens, sampling, stopIds: format.stopIds, guide, hints, topLogprobs, cacheOwner };
    let scoredTokens = 1;
    try {
      for await (const event of engine.generate({ ...generation, scoresPrompt }, signal)) {
        const atMs = event.atMs ?? this.#nowMs();
        if (event.type === "admitted") {
          this.#admitted = { inputTokens: prompt.length, cachedTokens: event.cachedTokens };
          this.#timesMs = { admitted: atMs };
          yield { type: "promptAdmitted", ...this.#admitted };
          if (scoresPrompt) yield pairScores(prompt.slice(0, 1), [], true);
        }
        if (event.type === "promptProgress")
          yield { type: "promptProgress", doneTokens: event.doneTokens, totalTokens: event.totalTokens };
        if (event.type === "promptScores") {
          if (maxTokens === 0) this.#timesMs.first = atMs;
          yield pairScores(prompt.slice(scoredTokens, scoredTokens + event.scores.length), event.scores, true);
          scoredTokens += event.scores.length;
        }
        if (event.type === "cached")
          this.#admitted = { inputTokens: prompt.length, cachedTokens: Math.min(event.cachedTokens, prompt.length) };
        if (event.type !== "tokens" || reader.isDone) continue;
        this.#timesMs.last = atMs;
        this.#timesMs.first ??= atMs;
        for (const [index, id] of event.ids.entries()) {
          const usedTokens = this.outputTokens;
          if (usedTokens >= budget.reservedTokens && !(await budget.reserveMore(usedTokens))) return { by: "budget" };
          this.#ids.push(id);
          if (event.scores?.[index] !== undefined) tagger?.note(id, event.scores[index]);
          const events = refine(reader.push(id));
          this.isOver = reader.isDone || stops?.match !== undefined;
          if (scoresPrompt) yield pairScores([id], [event.scores?.[index]], false);
          for (const refined of events) yield refined;
          if (stops?.match !== undefined) return { by: "sequence", sequence: stops.match };
          if (!reader.isDone && this.#isInterrupted(order)) return { by: "interruption" };
          if (!reader.isDone) continue;
          // After a stop id the engine generates no more, so its stream is drained: it may still report cached tokens.
          if (this.#admitted?.cachedTokens === null && format.stopIds.includes(id)) break;
          return { by: "model" };
        }
      }
      if (reader.isDone) return { by: "model" };
      return { by: order.isBudgetCapped ? "budget" : "cut" };
    } catch (error) {
      if (reader.isDone) return { by: "model" };
      throw error;
    } finally {
      this.isOver = true;
      guide?.close();
      if (!reader.isDone && this.#admitted !== undefined) yield* refine(reader.cut());
    }
  }

  async append(followUp: FollowUp): Promise<void> {
    const { engine, format, tokenizer } = this.#model;
    this.#admitted = undefined;
    this.isOver = false;
    const end = { lastId: this.#ids.at(-1) ?? -1, interruptedIn: this.#interruptedIn };
    const opening = format.resume(this.conversation, followUp, end);
    const ids = await encodeWithin(tokenizer, opening.pieces, engine.contextTokens);
    const plan = planAfter(this.conversation, followUp) ?? opening.ownPlan;
    this.opensAnswer = followUp.next === "answer";
    this.#interruptedIn = undefined;
    this.#grammar = plan && opening.buildGrammar(plan);
    this.#pastRounds.push(this.#endRound(followUp));
    this.#newReader = opening.newReader;
    this.#reader = opening.newReader();
    this.#ids = this.#ids.concat(ids);
    this.#promptTokens = this.#ids.length;
    this.#appendedTokens = ids.length;
  }

  listNewTurns(followUp: FollowUp): Turn[] {
    return [...this.#pastRounds, this.#endRound(followUp)].flatMap((round) => readTurns(round, this.conversation));
  }

  async readText(): Promise<RoundText> {
    const { tokenizer } = this.#model;
    const isAppended = this.#pastRounds.length > 0;
    const start = isAppended ? this.#promptTokens - this.#appendedTokens : 0;
    return {
      isAppended,
      isExact: true,
      prompt: toSpans(tokenizer, this.#ids.slice(start, this.#promptTokens)),
      cachedCharacters: decodeIds(tokenizer, this.#ids.slice(start, this.#admitted?.cachedTokens ?? 0)).length,
      output: toOutputSpans(tokenizer, this.#ids.slice(this.#promptTokens), this.#newReader()),
    };
  }

  #endRound(followUp: FollowUp): PastRound {
    return { outputIds: this.#ids.slice(this.#promptTokens), newReader: this.#newReader, followUp };
  }

  /** Never interrupts inside a header, which could not be closed, and may be that of the answer. */
  #isInterrupted({ shouldInterrupt }: RoundRequest): boolean {
    const channel = this.#reader.openChannel;
    if (channel === undefined || channel === "final" || !shouldInterrupt(channel)) return false;
    this.#interruptedIn = channel;
    return true;
  }
}
