import { hasOpenCall, isInstruction, isSummary } from "../model/context/steps.ts";
import { callStillOpen, splitUnanswered } from "../model/context/summary.ts";
import { countBelow, keptFreeTokens, truncate } from "../model/context/truncation.ts";
import { type Conversation, type FollowUp, followUpText, type Turn } from "../model/conversation.ts";
import type { ConversationSource } from "../model/prompt.ts";
import { type FirstPrompt, type RoundSource, renderFirstPrompts } from "../model/round-source.ts";
import type { CompactionPolicy, RunSetup } from "./request.ts";

/** Room is made when a round's prompt would fill this much of the context. */
const FULL_SHARE: number = 3 / 4;
/** Truncation then cuts to this much, so that the cache lasts for many rounds before the next cut. */
const CUT_SHARE: number = 1 / 2;
/** One tool result may take this much. */
const RESULT_SHARE: number = 1 / 4;
/** More than any format puts around a result. */
const FRAMING_TOKENS: number = 64;

/** The whole history of a run that truncates or compacts, and the decisions on when it must. */
export class ContextWindow {
  /** From the latest compaction on, with nothing truncated. It lacks the rounds of the current transcript. */
  history: readonly Turn[];
  /** False once making room has failed. The run then ends as one that cannot make any. */
  canMakeRoom: boolean = true;
  compaction: CompactionPolicy | undefined;
  readonly #setup: RunSetup;
  readonly #conversation: Conversation;
  readonly #contextTokens: number;
  /** The size of the prompt just after the latest compaction. */
  #compactedTokens: number = 0;

  /** Undefined unless the request allows truncation or compaction. */
  static open(setup: RunSetup): ContextWindow | undefined {
    const { source } = setup.request;
    return source.kind === "conversation" && source.truncates ? new ContextWindow(setup, source) : undefined;
  }

  private constructor(setup: RunSetup, { conversation }: ConversationSource) {
    this.history = conversation.turns;
    this.compaction = setup.request.compaction;
    this.#setup = setup;
    this.#conversation = conversation;
    this.#contextTokens = setup.model.engine.contextTokens;
  }

  get answerTokens(): number {
    return keptFreeTokens(this.#contextTokens);
  }

  get resultTokens(): number {
    return Math.floor(this.#contextTokens * RESULT_SHARE);
  }

  /** A low threshold must not make every round a compaction, so the prompt has to grow by a quarter of it first. */
  get #fullTokens(): number {
    const { atTokens = Infinity } = this.compaction ?? {};
    return Math.min(this.#contextTokens * FULL_SHARE, Math.max(atTokens, this.#compactedTokens + atTokens / 4));
  }

  /** Whether the history is compacted before the first generation. */
  async isDueAtStart(): Promise<boolean> {
    if (this.compaction === undefined) return false;
    const isAskedFor = this.compaction.atTokens === 0;
    // The call's result could not be given after a summary had replaced the call.
    if (hasOpenCall(this.history)) {
      if (isAskedFor) throw callStillOpen();
      return false;
    }
    if (isAskedFor) return true;
    const hasWork = splitUnanswered(this.history).past.some((turn) => !isSummary(turn) && !isInstruction(turn));
    const conversation = this.withTurns(this.history, false);
    return hasWork && (await countBelow(this.#setup.model, conversation, this.#fullTokens)) === undefined;
  }

  /** Whether room must be made before the round that `followUp` would begin. */
  async isFull(transcript: RoundSource, followUp: FollowUp): Promise<boolean> {
    const added = await this.#setup.model.tokenizer.encode([
      ...(followUp.earlierReplies ?? []),
      followUpText(followUp),
    ]);
    return this.#contextTokens - transcript.roomTokens + added.length + FRAMING_TOKENS > this.#fullTokens;
  }

  /** The request's conversation with these turns. A call is required only until the model has made one. */
  withTurns(turns: readonly Turn[], hasGenerated: boolean): Conversation {
    const conversation = { ...this.#conversation, turns };
    return hasGenerated ? { ...conversation, forced: undefined, answerStart: undefined } : conversation;
  }

  async renderTruncated(hasGenerated: boolean): Promise<FirstPrompt> {
    const whole = this.withTurns(this.history, hasGenerated);
    const conversation = await truncate(this.#setup.model, whole, this.#contextTokens * CUT_SHARE);
    return this.#render({ kind: "conversation", conversation });
  }

  async renderCompacted(hasGenerated: boolean): Promise<FirstPrompt> {
    const conversation = this.withTurns(this.history, hasGenerated);
    const prompt = await this.#render({ kind: "conversation", conversation, truncates: true });
    this.#compactedTokens = prompt.tokens;
    return prompt;
  }

  async #render(source: ConversationSource): Promise<FirstPrompt> {
    const [prompt] = (await renderFirstPrompts(this.#setup.model, source)) as [FirstPrompt];
    this.canMakeRoom = prompt.tokens < this.#contextTokens * FULL_SHARE;
    return prompt;
  }
}
