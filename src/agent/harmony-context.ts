import type { ToolResult } from "../../tools/tool.ts";
import { billedNameOf, type FollowUp, recipientOf, type ServerCallee } from "../model/conversation.ts";
import { beginAfterResult, type Start, startsOf } from "../model/round-source.ts";
import { type RunUsage, runUsage } from "../usage/counts.ts";
import { EMPTY_ROUND, type RunLabel } from "../usage/round-entry.ts";
import { Choice } from "./choice.ts";
import type { RunEnd, RunEvent } from "./events.ts";
import { MeteredRound } from "./metered-round.ts";
import { withinBudget } from "./output-budget.ts";
import type { AgentParts, ApprovedCall, ConversationRequest, RunRequest } from "./request.ts";
import { type Grant, RoundBook } from "./round-book.ts";
import { type Call, RoundOutput } from "./round-output.ts";
import { RunTools } from "./run-tools.ts";
import { afterError, afterRound, limited, type State } from "./transitions.ts";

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
          if (state.phase === "generating") state = yield* this.#generate(state.followUp, signal);
          else if (state.phase === "callingTool") state = yield* this.#callTool(state.callee, state.call, signal);
          else state = yield* this.#callApproved(state, signal);
        } catch (error) {
          state = afterError(error, signal.aborted, this.#book.rounds.length > 0);
        }
      }
      end = state.end;
      if (end.reason === "cancelled" || end.reason === "failed") break;
      yield { type: "choiceEnd", end };
    }
    await Promise.allSettled([this.#book.close(), this.#tools.close()]);
    const { cacheRule } = this.#parts;
    yield { type: "runEnd", result: { end, rounds: this.#book.rounds, usage: this.usageSoFar, cacheRule } };
  }

  async *#generate(followUp: FollowUp | undefined, signal: AbortSignal): AsyncGenerator<RunEvent, State> {
    const { sampling, stopSequences, topLogprobs, needsObjectArguments = false } = this.#request;
    const { transcript } = this.#choice;
    if (followUp !== undefined) await transcript.append(followUp);
    if (transcript.roomTokens <= 0) return limited("context");
    const grant = await this.#openRound(() => signal.aborted);
    if (grant === undefined) throw signal.reason;

    // With one seed for all, every round would draw the same numbers.
    const seed = sampling.seed === undefined ? undefined : sampling.seed + this.#book.rounds.length;
    const decoding = { sampling: { ...sampling, seed }, stopSequences, topLogprobs, cacheOwner: this.label.key };
    const { conversation } = transcript;
    const output = new RoundOutput(conversation, needsObjectArguments, (...place) => this.#tools.sourceOf(...place));
    this.#round = new MeteredRound(this.#choice, this.#book, output);
    let next: State | undefined;
    try {
      const stop = yield* this.#round.generate(grant.maxTokens, decoding, signal);
      const { call, hasAnswered } = output;
      const ending = { ...grant, stop, call, hasAnswered, wasAskedToAnswer: transcript.opensAnswer };
      next = afterRound(ending, { ...this.#choice.allowance, toolCalls: this.#toolCallsLeft }, conversation);
      return next;
    } finally {
      yield* this.#round.settle(next, signal.aborted);
    }
  }

  async *#callTool(callee: ServerCallee, call: Call, signal: AbortSignal): AsyncGenerator<RunEvent, State> {
    const text = yield* this.#resultOf(callee, call.input, signal);
    const followUp: FollowUp = { kind: "reply", author: recipientOf(callee), channel: call.channel, text };
    return { phase: "generating", followUp };
  }

  /** Round 0: the prompt ends in a call that the client has approved. */
  async *#callApproved({ callee, input }: ApprovedCall, signal: AbortSignal): AsyncGenerator<RunEvent, State> {
    if (this.#toolCallsLeft <= 0) return limited("toolCalls");
    this.#book.list({ ...EMPTY_ROUND, outcome: "completed", tool: billedNameOf(callee) });
    await this.#book.awaitTool();
    yield { type: "callStart", callee };
    yield { type: "text", delta: input };
    yield { type: "callEnd", complete: true };
    const text = yield* this.#resultOf(callee, input, signal);

    const request = this.#request as ConversationRequest;
    const result = { kind: "result", callee, text } as const;
    this.#choice.transcript = await beginAfterResult(this.#parts, request, this.#choice.start, result);
    return { phase: "generating" };
  }

  /** Makes the call that the open round ended in, and enters that round. */
  async *#resultOf(callee: ServerCallee, input: string, signal: AbortSignal): AsyncGenerator<RunEvent, string> {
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
    const output = await withinBudget(model.tokenizer, result.output, limits.toolOutputTokens);
    yield { type: "toolResult", result: { ...result, output } };
    return output;
  }

  #openRound(isCancelled: () => boolean): Promise<Grant | undefined> {
    const { index, transcript, demand } = this.#choice;
    const choice = this.#starts.length > 1 ? index : undefined;
    return this.#book.open({ choice, countsIfLost: transcript.countsIfLost }, demand, isCancelled);
  }
}
