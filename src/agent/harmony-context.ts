import type { ToolResult } from "../../tools/tool.ts";
import { billedNameOf, NO_CONVERSATION, type ServerCallee } from "../model/conversation.ts";
import { beginAfterResult, type Start, startsOf } from "../model/round-source.ts";
import type { Decoding, RoundOrder } from "../model/transcript.ts";
import { type RunUsage, runUsage } from "../usage/counts.ts";
import { EMPTY_ROUND, type RunLabel } from "../usage/round-entry.ts";
import { Choice } from "./choice.ts";
import { correction, replyTo } from "./corrections.ts";
import type { RunEnd, RunEvent } from "./events.ts";
import { Interrupter } from "./interrupter.ts";
import { MeteredRound } from "./metered-round.ts";
import { withinBudget } from "./output-budget.ts";
import type { AgentParts, ApprovedCall, ConversationRequest, RunRequest } from "./request.ts";
import { type Grant, RoundBook } from "./round-book.ts";
import { RoundOutput } from "./round-output.ts";
import { RunTools } from "./run-tools.ts";
import {
  afterError,
  afterRound,
  type CallingTool,
  type Generating,
  goOn,
  limited,
  type RoundEnding,
  type State,
} from "./transitions.ts";

/** One run. Each of its answers goes `generating → callingTool → generating → … → finished`. */
export class HarmonyContext {
  readonly label: RunLabel;
  readonly #parts: AgentParts;
  readonly #request: RunRequest;
  /** One for each answer. */
  readonly #starts: readonly Start[];
  readonly #book: RoundBook;
  readonly #tools: RunTools;
  #toolCallsLeft: number;
  #choice: Choice;
  #round: MeteredRound | undefined;

  /** Throws if the prompt cannot be served, or the first round may not start. Nothing has been spent by then. */
  static async open(
    parts: AgentParts,
    request: RunRequest,
    label: RunLabel,
    isCancelled: () => boolean,
  ): Promise<HarmonyContext> {
    const starts = await startsOf(parts.model, request.source, request.maxOutputTokens);
    const repeated = starts.flatMap((start) => Array<Start>(request.choices ?? 1).fill(start));
    const context = new HarmonyContext(parts, request, label, repeated);
    await context.#openRound(isCancelled);
    return context;
  }

  private constructor(parts: AgentParts, request: RunRequest, label: RunLabel, starts: readonly Start[]) {
    this.label = label;
    this.#parts = parts;
    this.#request = request;
    this.#starts = starts;
    const heading = { run: label, model: parts.model.name, cacheRule: parts.cacheRule };
    this.#book = new RoundBook(parts.meter, heading, request.approved === undefined ? 1 : 0);
    this.#tools = new RunTools(request.tools, parts.containers, label.key);
    this.#toolCallsLeft = Math.min(parts.limits.toolCalls, request.maxToolCalls ?? Infinity);
    this.#choice = new Choice(parts, request, starts[0] as Start);
  }

  /** Up to the token that the latest event came from. */
  get usageSoFar(): RunUsage {
    const unlisted = this.#round?.unlistedUsage;
    return runUsage(unlisted === undefined ? this.#book.rounds : [...this.#book.rounds, unlisted]);
  }

  /** In place of `run`. Never throws. */
  async abandon(): Promise<void> {
    await Promise.allSettled([this.#book.close()]);
  }

  /** Never throws, and always ends with `runEnd`. It must be read to that end, which `signal` hastens. */
  async *run(signal: AbortSignal): AsyncGenerator<RunEvent> {
    yield { type: "runStart" };
    let end: RunEnd = { reason: "cancelled" };
    for (const [index, start] of this.#starts.entries()) {
      if (index > 0) this.#choice = new Choice(this.#parts, this.#request, start, this.#choice);
      const { approved } = this.#request;
      let state: State = approved === undefined ? { phase: "generating" } : { phase: "callingApproved", ...approved };
      while (state.phase !== "finished") {
        try {
          signal.throwIfAborted();
          if (state.phase === "generating") state = yield* this.#generate(state, signal);
          else if (state.phase === "callingTool") state = yield* this.#callTool(state, signal);
          else state = yield* this.#callApproved(state, signal);
        } catch (error) {
          state = afterError(error, signal.aborted, this.#book.rounds.length > 0);
        }
      }
      end = { ...state.end, answerForced: this.#choice.answerForced };
      if (end.reason === "cancelled" || end.reason === "failed") break;
      yield { type: "choiceEnd", end };
    }
    await Promise.allSettled([this.#book.close(), this.#tools.close()]);
    const { cacheRule } = this.#parts;
    yield { type: "runEnd", result: { end, rounds: this.#book.rounds, usage: this.usageSoFar, cacheRule } };
  }

  async *#generate({ followUp, cause }: Generating, signal: AbortSignal): AsyncGenerator<RunEvent, State> {
    const choice = this.#choice;
    const { transcript } = choice;
    const { conversation } = transcript;
    if (followUp !== undefined) await transcript.append(followUp);
    if (transcript.roomTokens <= 0) return limited("context");
    const grant = await this.#openRound(() => signal.aborted);
    if (grant === undefined) throw signal.reason;

    const task = followUp?.next ?? "anything";
    if (task === "answer" && cause !== undefined) {
      choice.answerForced = cause;
      yield { type: "answerForced" };
    }
    const output = new RoundOutput(
      conversation,
      task === "answer" ? NO_CONVERSATION : conversation,
      this.#request.needsObjectArguments ?? false,
      (...place) => this.#tools.sourceOf(...place),
    );
    const mustCall = conversation.forced !== undefined && followUp === undefined;
    const interrupter = new Interrupter(choice, output, mustCall);
    // An interruption is of use only if another round can follow it.
    const mayInterrupt = task === "anything" && choice.allowance.rounds > 0;
    const order: RoundOrder = {
      ...this.#decoding,
      maxTokens: grant.maxTokens,
      shouldInterrupt: (channel) => mayInterrupt && interrupter.shouldInterrupt(channel),
    };

    const steering = cause !== undefined && task === "anything" ? "repetition_warning" : cause;
    this.#round = new MeteredRound(choice, this.#book, output, steering);
    let next: State | undefined;
    try {
      const stop = yield* this.#round.generate(order, signal);
      const ending: RoundEnding = {
        ...{ stop, output, mustCall, interruption: interrupter.cause, wasRationed: grant.wasRationed },
        correction: output.call && correction(output.call, transcript),
        wasAnswerOpened: task === "answer",
        isPastAsking: transcript.opensAnswer,
      };
      next = afterRound(ending, { ...choice.allowance, toolCalls: this.#toolCallsLeft }, choice.circles);
      return next;
    } finally {
      yield* this.#round.settle(next, signal.aborted);
    }
  }

  get #decoding(): Decoding {
    const { sampling, stopSequences, topLogprobs } = this.#request;
    // With one seed for all, every round would draw the same numbers.
    const seed = sampling.seed === undefined ? undefined : sampling.seed + this.#book.rounds.length;
    return { sampling: { ...sampling, seed }, stopSequences, topLogprobs, cacheOwner: this.label.key };
  }

  async *#callTool(state: CallingTool, signal: AbortSignal): AsyncGenerator<RunEvent, State> {
    const { callee, call, reasoning, lastBecause } = state;
    const { circles, spareTokens } = this.#choice;
    const { text, fillsContext } = yield* this.#resultOf(callee, call.input, spareTokens, signal);
    const circling = circles.noteStep({ reasoning, callee, input: call.input, result: text });
    return goOn(replyTo(call, text), fillsContext ? "context_full" : lastBecause, circling);
  }

  /** Round 0: the prompt ends in a call that the client has approved. */
  async *#callApproved({ callee, input }: ApprovedCall, signal: AbortSignal): AsyncGenerator<RunEvent, State> {
    if (this.#toolCallsLeft <= 0) return limited("toolCalls");
    this.#book.list({ ...EMPTY_ROUND, outcome: "completed", tool: billedNameOf(callee) });
    await this.#book.awaitTool();
    yield { type: "callStart", callee };
    yield { type: "text", delta: input };
    yield { type: "callEnd", complete: true };
    const request = this.#request as ConversationRequest;
    // Truncation makes room for a result by itself.
    const spareTokens = request.source.truncates ? Infinity : this.#choice.spareTokens;
    const { text } = yield* this.#resultOf(callee, input, spareTokens, signal);
    const result = { kind: "result", callee, text } as const;
    this.#choice.transcript = await beginAfterResult(this.#parts, request, this.#choice.start, result);
    return { phase: "generating" };
  }

  /** Makes the call that the open round ended in, and enters that round. The result is cut to `spareTokens`. */
  async *#resultOf(
    callee: ServerCallee,
    input: string,
    spareTokens: number,
    signal: AbortSignal,
  ): AsyncGenerator<RunEvent, { text: string; fillsContext: boolean }> {
    const { model, limits, nowMs } = this.#parts;
    this.#toolCallsLeft -= 1;
    yield { type: "toolStart" };
    if (signal.aborted) this.#book.amend({ outcome: "cancelled" });
    signal.throwIfAborted();
    const startedMs = nowMs();
    let result: ToolResult | undefined;
    try {
      result = await this.#tools.call(callee, input, signal);
    } finally {
      if (signal.aborted) this.#book.amend({ outcome: "cancelled" });
      if (!result?.isOverLimit) this.#book.amend({ toolCalls: 1, toolMs: nowMs() - startedMs });
      await this.#book.close();
    }
    const text = await withinBudget(model.tokenizer, result.output, Math.min(limits.toolOutputTokens, spareTokens));
    yield { type: "toolResult", result: { ...result, output: text } };
    return { text, fillsContext: text !== result.output && spareTokens <= limits.toolOutputTokens };
  }

  #openRound(isCancelled: () => boolean): Promise<Grant | undefined> {
    const { index, transcript, demand } = this.#choice;
    const choice = this.#starts.length > 1 ? index : undefined;
    return this.#book.open({ choice, countsIfLost: transcript.countsIfLost }, demand, isCancelled);
  }
}
