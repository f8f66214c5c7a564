import type { ServerCallee } from "../model/conversation.ts";
import { beginAfterResult, renderFirstPrompts } from "../model/round-source.ts";
import { type RunUsage, runUsage } from "../usage/counts.ts";
import { Choice } from "./choice.ts";
import { replyTo } from "./corrections.ts";
import type { RoundRecord, RunEnd, RunEvent } from "./events.ts";
import { truncateOutput } from "./output-budget.ts";
import type { ConversationRequest, RunSetup } from "./request.ts";
import { Round } from "./round.ts";
import { RunTools } from "./run-tools.ts";
import {
  afterError,
  type CallingApproved,
  type CallingTool,
  type Finished,
  type Generating,
  planNextRound,
  stopAtLimit,
} from "./transitions.ts";

type Next = Generating | CallingApproved | Finished;

/** One run: generates, runs the tool, adds up the usage, and repeats until every choice is finished. */
export class HarmonyContext {
  readonly #setup: RunSetup;
  readonly #signal: AbortSignal;
  readonly #tools: RunTools;
  readonly #settledRounds: RoundRecord[] = [];
  /** The round that is open in the ledger, if one is. */
  #round: Round | undefined;
  #toolCallsLeft: number;
  #choiceCount: number = 1;

  /** `signal` cancels the run. */
  constructor(setup: RunSetup, signal: AbortSignal) {
    const { services, request, label } = setup;
    this.#setup = setup;
    this.#signal = signal;
    this.#tools = new RunTools(request.tools, services.containers, label.key);
    this.#toolCallsLeft = Math.min(services.limits.toolCalls, request.maxToolCalls ?? Infinity);
  }

  /** Counts up to the token that produced the latest event. */
  get usageSoFar(): RunUsage {
    const current = this.#round?.usage;
    return runUsage(current === undefined ? this.#settledRounds : [...this.#settledRounds, current]);
  }

  /**
   * Before its first event it throws if the request cannot be served, and nothing has been spent. After that it never
   * throws, and always ends with `runEnd`. It must be read to that end.
   */
  async *run(): AsyncGenerator<RunEvent> {
    const { services, model, request } = this.#setup;
    const rendered = await renderFirstPrompts(model, request.source, request.maxOutputTokens);
    const prompts = rendered.flatMap((prompt) => Array.from({ length: request.choices ?? 1 }, () => prompt));
    this.#choiceCount = prompts.length;

    let choice: Choice | undefined;
    let end: RunEnd = { reason: "cancelled" };
    for (const prompt of prompts) {
      choice = new Choice(this.#setup, prompt, choice);
      if (choice.index === 0) {
        // The round opens before `runStart`, so that a key's limits can still refuse the request with an error.
        this.#round = await this.#openRound(choice);
        yield { type: "runStart" };
      }
      let state: Next = request.approved ? { phase: "callingApproved", ...request.approved } : { phase: "generating" };
      try {
        while (state.phase !== "finished") state = yield* this.#runRound(choice, state);
      } catch (error) {
        const hasBegun = this.#settledRounds.some(({ outcome }) => outcome !== "failed");
        state = afterError(error, this.#signal.aborted, hasBegun);
      }
      end = { ...state.end, answerForced: choice.answerForced };
      if (end.reason === "cancelled" || end.reason === "failed") break;
      yield { type: "choiceEnd", end };
    }
    await this.#tools.close();
    const result = { end, rounds: this.#settledRounds, usage: this.usageSoFar, cacheRule: services.cacheRule };
    yield { type: "runEnd", result };
  }

  async *#runRound(choice: Choice, state: Generating | CallingApproved): AsyncGenerator<RunEvent, Next> {
    if (state.phase === "generating" && state.isRetry) choice.retry();
    else if (state.phase === "generating" && state.followUp !== undefined) {
      this.#signal.throwIfAborted();
      await choice.advance(state.followUp);
      if (choice.transcript.roomTokens <= 0) return stopAtLimit("context");
    }
    this.#round ??= await this.#openRound(choice);
    const round = this.#round;
    if (round === undefined) throw this.#signal.reason;
    try {
      yield { type: "roundStart", number: round.number };
      this.#signal.throwIfAborted();
      if (state.phase === "callingApproved") return yield* this.#callApproved(round, choice, state);
      const stop = yield* round.generate(state);
      const next = round.conclude(state, stop, this.#toolCallsLeft);
      return next.phase === "callingTool" ? yield* this.#callTool(round, choice, next) : next;
    } finally {
      this.#round = undefined;
      yield* round.settle(this.#settledRounds);
    }
  }

  async *#callTool(round: Round, choice: Choice, state: CallingTool): AsyncGenerator<RunEvent, Generating> {
    const { callee, call, reasoning, lastRoundCause } = state;
    yield* round.enterCall(callee);
    const { text, fillsContext } = yield* this.#executeToolCall(round, callee, call.input, choice.spareTokens);
    const verdict = choice.repetition.noteStep({ reasoning, callee, input: call.input, result: text });
    return planNextRound(replyTo(call, text), fillsContext ? "context_full" : lastRoundCause, verdict);
  }

  /** Round 0: the prompt ends in a call that the client has approved. */
  async *#callApproved(
    round: Round,
    choice: Choice,
    { callee, input }: CallingApproved,
  ): AsyncGenerator<RunEvent, Next> {
    if (this.#toolCallsLeft <= 0) return stopAtLimit("toolCalls");
    yield* round.enterCall(callee);
    yield { type: "callStart", callee };
    yield { type: "text", delta: input };
    yield { type: "callEnd", complete: true };
    const { services, model } = this.#setup;
    const request = this.#setup.request as ConversationRequest;
    // With truncation, old turns are dropped to fit the result.
    const spareTokens = request.source.truncates ? Infinity : choice.spareTokens;
    const { text } = yield* this.#executeToolCall(round, callee, input, spareTokens);
    const result = { kind: "result", callee, text } as const;
    choice.transcript = await beginAfterResult(model, request, choice.prompt, result, services.nowMs);
    return { phase: "generating" };
  }

  /** Truncates the result to `toolOutputTokens` or `spareTokens`, whichever is less. */
  async *#executeToolCall(
    round: Round,
    callee: ServerCallee,
    input: string,
    spareTokens: number,
  ): AsyncGenerator<RunEvent, { text: string; fillsContext: boolean }> {
    const { model, services } = this.#setup;
    const { toolOutputTokens } = services.limits;
    this.#toolCallsLeft -= 1;
    const result = yield* round.callTool(callee, input);
    const text = await truncateOutput(model.tokenizer, result.output, Math.min(toolOutputTokens, spareTokens));
    round.showResult({ ...result, output: text });
    return { text, fillsContext: text !== result.output && spareTokens <= toolOutputTokens };
  }

  #openRound(choice: Choice): Promise<Round | undefined> {
    return Round.open({
      ...this.#setup,
      tools: this.#tools,
      choice,
      choiceIndex: this.#choiceCount > 1 ? choice.index : undefined,
      earlierRounds: this.#settledRounds.length,
      signal: this.#signal,
    });
  }
}
