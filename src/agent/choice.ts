import { billedNameOf, calleesOf } from "../model/conversation.ts";
import type { RoundSource, Start } from "../model/round-source.ts";
import { type RoundPlace, type RoundUsage, roundUsage, runUsage } from "../usage/counts.ts";
import type { Demand } from "../usage/limits.ts";
import { CircleWatch } from "./circles.ts";
import { answerRoom, type ForcingCause } from "./forced-answer.ts";
import type { AgentParts, RunRequest } from "./request.ts";
import type { Allowance } from "./transitions.ts";

/** One answer in the making: its transcript, what it has spent, and what it still may. */
export class Choice {
  readonly index: number;
  readonly start: Start;
  transcript: RoundSource;
  /** Those that have been generated and settled. */
  readonly rounds: RoundUsage[] = [];
  readonly circles: CircleWatch = new CircleWatch();
  /** Why its answer was opened for the model, once it has been. */
  answerForced: ForcingCause | undefined;
  readonly #parts: AgentParts;
  /** The end of the context, which is kept for the answer. */
  readonly #answerTokens: number;
  /** What the settled rounds have left of the reasoning budget. */
  #reasoningTokens: number;
  readonly #maxOutputTokens: number;
  readonly #firstPlace: RoundPlace;

  constructor(parts: AgentParts, request: RunRequest, start: Start, previous?: Choice) {
    this.index = previous === undefined ? 0 : previous.index + 1;
    this.start = start;
    this.transcript = start.begin(parts.nowMs);
    this.#parts = parts;
    this.#maxOutputTokens = request.maxOutputTokens ?? Infinity;
    this.#answerTokens = answerRoom(this.transcript.roomTokens);
    this.#reasoningTokens = Math.min(request.maxReasoningTokens ?? Infinity, parts.limits.reasoningTokens ?? Infinity);
    this.#firstPlace = previous === undefined ? "first" : previous.#placeLeftTo(start);
  }

  /** Of the current round. Undefined until the engine has admitted its prompt. */
  get usage(): RoundUsage | undefined {
    const { counts } = this.transcript;
    return counts && roundUsage(counts, this.#place, this.#parts.cacheRule);
  }

  /** What the next round asks of its key's limits. */
  get demand(): Omit<Demand, "isFirst"> {
    const { outputTokens, context } = this.#tokensLeft;
    return {
      inputTokens: this.#place === "repeat" ? 0 : this.#parts.model.engine.contextTokens - context,
      maxOutputTokens: Math.min(outputTokens, context),
      tools: calleesOf(this.transcript.conversation)
        .filter(({ kind }) => kind === "builtin")
        .map(billedNameOf),
    };
  }

  /** How many more tokens the context can take, before what is kept for the answer. */
  get spareTokens(): number {
    return this.transcript.roomTokens - this.#answerTokens;
  }

  /** While a round is under way, or not yet settled. */
  get reasoningTokensLeft(): number {
    return this.#reasoningTokens - this.transcript.reasoningTokens;
  }

  /** What is left after the current round, which is not yet settled. */
  get allowance(): Omit<Allowance, "toolCalls"> {
    return {
      ...this.#tokensLeft,
      rounds: this.#parts.limits.rounds - this.rounds.length - 1,
      spareTokens: this.spareTokens,
      reasoningTokens: this.reasoningTokensLeft,
    };
  }

  /** Adds the current round, once it has been settled. */
  addRound(round: RoundUsage): void {
    this.rounds.push(round);
    this.#reasoningTokens = this.reasoningTokensLeft;
  }

  get #tokensLeft(): Pick<Allowance, "outputTokens" | "context"> {
    const { outputTokens, roomTokens } = this.transcript;
    const spentTokens = runUsage(this.rounds).outputTokens + outputTokens;
    return { outputTokens: this.#maxOutputTokens - spentTokens, context: roomTokens };
  }

  get #place(): RoundPlace {
    return this.rounds.length === 0 ? this.#firstPlace : "later";
  }

  /** The place of the next choice's first round. A choice that a limit refused has paid for nothing. */
  #placeLeftTo(start: Start): RoundPlace {
    if (this.#place === "first") return "first";
    const isPaidFor = this.rounds.length > 0 || this.#firstPlace === "repeat";
    return isPaidFor && start === this.start && start.isBilledOnce ? "repeat" : "later";
  }
}
