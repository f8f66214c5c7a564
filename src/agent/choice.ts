import type { Channel } from "../../harmony/message.ts";
import { billedName, type FollowUp, listCallees } from "../model/conversation.ts";
import type { FirstPrompt, RoundSource } from "../model/round-source.ts";
import { type RoundPlace, type RoundUsage, roundUsage } from "../usage/counts.ts";
import type { RoundDemand } from "../usage/limits.ts";
import type { RoundPurpose } from "../usage/round-entry.ts";
import { ContextWindow } from "./context-window.ts";
import { answerReserve, type ForcingCause } from "./forced-answer.ts";
import { RepetitionDetector } from "./repetition.ts";
import type { RunSetup } from "./request.ts";
import type { RoundOutput } from "./round-output.ts";
import type { Allowance } from "./transitions.ts";

/** One answer of a run (`n` asks for several): its transcript and its remaining allowance. */
export class Choice {
  readonly index: number;
  readonly prompt: FirstPrompt;
  readonly repetition: RepetitionDetector = new RepetitionDetector();
  transcript: RoundSource;
  /** Set once the runtime has forced the final answer. */
  answerForced: ForcingCause | undefined;
  /** Why the current round's prompt was rendered anew, if it was. */
  promptChange: RoundPurpose["promptChange"];
  /** Undefined unless the run may truncate or compact. */
  readonly window: ContextWindow | undefined;
  readonly #setup: RunSetup;
  /** Context reserved for the final answer. */
  readonly #answerTokens: number;
  /** The allowance at the start of the current round. */
  #leftAtStart: Pick<Allowance, "rounds" | "outputTokens" | "reasoningTokens">;
  #place: RoundPlace;

  constructor(setup: RunSetup, prompt: FirstPrompt, previous: Choice | undefined) {
    const { request, services } = setup;
    this.index = previous === undefined ? 0 : previous.index + 1;
    this.prompt = prompt;
    this.transcript = prompt.begin(services.nowMs);
    this.#setup = setup;
    this.window = ContextWindow.open(setup);
    this.#answerTokens = this.window?.answerTokens ?? answerReserve(this.transcript.roomTokens);
    this.#place = previous === undefined ? "first" : previous.#nextPlace(prompt);
    this.#leftAtStart = {
      rounds: services.limits.rounds,
      outputTokens: request.maxOutputTokens ?? Infinity,
      reasoningTokens: Math.min(request.maxReasoningTokens ?? Infinity, services.limits.reasoningTokens ?? Infinity),
    };
  }

  /** The current round's usage. Undefined until the engine has admitted its prompt. */
  get usage(): RoundUsage | undefined {
    const { counts } = this.transcript;
    return counts && roundUsage(counts, this.#place, this.#setup.model.cacheRule);
  }

  /** What the round that is about to start must reserve against its key's limits. */
  get demand(): Omit<RoundDemand, "isFirst"> {
    const { outputTokens, context } = this.allowance;
    const served = listCallees(this.transcript.conversation).filter(({ kind }) => kind === "builtin");
    return {
      inputTokens: this.#place === "repeat" ? 0 : this.#setup.model.engine.contextTokens - context,
      maxOutputTokens: Math.min(outputTokens, context),
      tools: served.map(billedName),
      isUnstreamed: this.transcript.isUnstreamed,
    };
  }

  /** Free context, not counting what is reserved for the answer. */
  get spareTokens(): number {
    return this.transcript.roomTokens - this.#answerTokens;
  }

  /** A round that filled the context just after room was made for it would only fill it again. */
  get canMakeRoom(): boolean {
    return this.window?.canMakeRoom === true && (this.promptChange === undefined || this.spareTokens > 0);
  }

  /** What would be left if the current round ended now. */
  get allowance(): Omit<Allowance, "toolCalls"> {
    const { outputTokens, reasoningTokens, roomTokens } = this.transcript;
    return {
      rounds: this.#leftAtStart.rounds - 1,
      outputTokens: this.#leftAtStart.outputTokens - outputTokens,
      reasoningTokens: this.#leftAtStart.reasoningTokens - reasoningTokens,
      context: roomTokens,
      spareTokens: this.canMakeRoom ? Infinity : this.spareTokens,
    };
  }

  /** Why generation must be interrupted, if it must. Called after each token. */
  findInterruption(channel: Channel, output: RoundOutput): ForcingCause | undefined {
    if (this.spareTokens <= 0) return "context_full";
    if (channel !== "analysis") return undefined;
    if (this.transcript.reasoningTokens >= this.#leftAtStart.reasoningTokens) return "reasoning_budget";
    return output.isLooping ? "repeated_reasoning" : undefined;
  }

  /** Moves on to the next round, whose prompt ends in `followUp`. */
  async advance(followUp: FollowUp): Promise<void> {
    this.endRound();
    await this.transcript.append(followUp);
  }

  /** Takes the current round from the allowance. */
  endRound(): void {
    this.#leftAtStart = this.allowance;
    this.#place = "later";
    this.promptChange = undefined;
  }

  /** Goes on from a prompt that was rendered anew, after a round of the run. */
  restart(prompt: FirstPrompt, change: NonNullable<RoundPurpose["promptChange"]>): void {
    this.#place = "later";
    this.promptChange = change;
    this.transcript = prompt.begin(this.#setup.services.nowMs);
  }

  /** Moves on to another attempt at the same prompt. It takes nothing from the run's limits. */
  retry(): void {
    this.#place = "later";
    this.transcript.retry?.();
  }

  /** How the next choice's first round is billed. If a limit refused this choice, the prompt is still unpaid. */
  #nextPlace(prompt: FirstPrompt): RoundPlace {
    if (this.#place === "first" && this.usage === undefined) return "first";
    const hasAdvanced = this.#leftAtStart.rounds < this.#setup.services.limits.rounds;
    const isPaidFor = this.#place === "repeat" || this.usage !== undefined || hasAdvanced;
    return isPaidFor && prompt === this.prompt && prompt.isBilledOnce ? "repeat" : "later";
  }
}
