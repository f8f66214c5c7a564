import type { ServerCallee } from "../model/conversation.ts";
import { beginAfterResult, renderFirstPrompts } from "../model/round-source.ts";
import type { RunUsage } from "../usage/counts.ts";
import { Choice } from "./choice.ts";
import { replyTo } from "./corrections.ts";
import type { RunEnd, RunEvent } from "./events.ts";
import { advance, compact, findFirstSource } from "./make-room.ts";
import { truncateOutput } from "./output-budget.ts";
import type { ConversationRequest, RunSetup } from "./request.ts";
import type { Round } from "./round.ts";
import { toCallEvents } from "./round-output.ts";
import { RunRounds } from "./run-rounds.ts";
import { RunTools } from "./run-tools.ts";
import {
  afterError,
  type CallingApproved,
  type CallingTool,
  type Compacting,
  type Finished,
  type Generating,
  stopAtLimit,
  takeNextCall,
} from "./transitions.ts";

type Next = Generating | CallingTool | CallingApproved | Compacting | Finished;

/** One run: generates, runs the tool, adds up the usage, and repeats until every choice is finished. */
export class HarmonyContext {
  readonly #setup: RunSetup;
  readonly #signal: AbortSignal;
  readonly #tools: RunTools;
  readonly #rounds: RunRounds;
  #toolCallsLeft: number;
  #choiceCount: number = 1;

  /** `signal` cancels the run. */
  constructor(setup: RunSetup, signal: AbortSignal) {
    const { services, request, label } = setup;
    this.#setup = setup;
    this.#signal = signal;
    this.#tools = new RunTools(request.tools, services.containers, label.key);
    this.#rounds = new RunRounds(setup, this.#tools, signal);
    this.#toolCallsLeft = Math.min(services.limits.toolCalls, request.maxToolCalls ?? Infinity);
  }

  /** Counts up to the token that produced the latest event. */
  get usageSoFar(): RunUsage {
    return this.#rounds.usage;
  }

  /**
   * Before its first event it throws if the request cannot be served, and nothing has been spent. After that it never
   * throws, and always ends with `runEnd`. It must be read to that end.
   */
  async *run(): AsyncGenerator<RunEvent> {
    const { model, request } = this.#setup;
    const rendered = await renderFirstPrompts(model, findFirstSource(request), request.maxOutputTokens);
    const prompts = rendered.flatMap((prompt) => Array.from({ length: request.choices ?? 1 }, () => prompt));
    this.#choiceCount = prompts.length;
    this.#rounds.unenforced = rendered[0]?.unenforced;

    let choice: Choice | undefined;
    let end: RunEnd = { reason: "cancelled" };
    for (const prompt of prompts) {
      choice = new Choice(this.#setup, prompt, choice);
      let state: Next = request.approved ? { phase: "callingApproved", ...request.approved } : { phase: "generating" };
      try {
        if (await choice.window?.isDueAtStart()) state = { phase: "compacting" };
        while (state.phase !== "finished") state = yield* this.#step(choice, state);
      } catch (error) {
        if (!this.#rounds.hasStarted) throw error;
        const hasBegun = this.#rounds.settled.some(({ outcome }) => outcome !== "failed");
        state = afterError(error, this.#signal.aborted, hasBegun);
      }
      end = { ...state.end, answerForced: choice.answerForced };
      if (end.reason === "cancelled" || end.reason === "failed") break;
      yield { type: "choiceEnd", end };
    }
    await this.#tools.close();
    const { settled: rounds, usage, cuts } = this.#rounds;
    yield { type: "runEnd", result: { end, rounds, usage, cuts, cacheRule: model.cacheRule } };
  }

  async *#step(choice: Choice, state: Exclude<Next, Finished>): AsyncGenerator<RunEvent, Next> {
    if (state.phase === "compacting") return yield* compact(this.#setup, this.#rounds, choice);
    if (state.phase === "generating" && state.isRetry) choice.retry();
    else if (state.phase === "generating" && state.followUp !== undefined) {
      this.#signal.throwIfAborted();
      const compacting = await advance(this.#setup, choice, state.followUp);
      if (compacting !== undefined) return compacting;
      if (choice.transcript.roomTokens <= 0) return stopAtLimit("context");
    }
    const choiceIndex = this.#choiceCount > 1 ? choice.index : undefined;
    const queuedCallee = state.phase === "callingTool" ? state.callee : undefined;
    const order = { request: this.#setup.request, choice, choiceIndex, queuedCallee, isCompaction: false };
    return yield* this.#rounds.run(order, (round) => this.#runRound(round, choice, state));
  }

  async *#runRound(
    round: Round,
    choice: Choice,
    state: Generating | CallingTool | CallingApproved,
  ): AsyncGenerator<RunEvent, Next> {
    if (state.phase === "callingApproved") return yield* this.#callApproved(round, choice, state);
    if (state.phase === "callingTool") return yield* this.#callTool(round, choice, state);
    const stop = yield* round.generate(state);
    const next = round.conclude(state, stop, this.#toolCallsLeft);
    return next.phase === "callingTool" ? yield* this.#callTool(round, choice, next) : next;
  }

  /** Returns `callingTool` if the generation has a further call, which then gets a round of its own. */
  async *#callTool(round: Round, choice: Choice, { callee, call, queue }: CallingTool): AsyncGenerator<RunEvent, Next> {
    yield* round.enterCall(callee);
    if (!call.isShown) yield* toCallEvents(callee, call.input);
    const { text, fillsContext } = yield* this.#executeToolCall(round, callee, call.input, choice, queue.replyTokens);
    const resultTokens = queue.waiting.length > 0 ? (await this.#setup.model.tokenizer.encode([text])).length : 0;
    const rest = {
      ...queue,
      replies: [...queue.replies, replyTo(call, text)],
      replyTokens: queue.replyTokens + resultTokens,
      reasoning: "",
      lastRoundCause: fillsContext ? "context_full" : queue.lastRoundCause,
      verdict: choice.repetition.noteStep({ reasoning: queue.reasoning, callee, input: call.input, result: text }),
    };
    return takeNextCall(rest, { toolCalls: this.#toolCallsLeft, spareTokens: choice.allowance.spareTokens });
  }

  /** Round 0: the prompt ends in a call that the client has approved. */
  async *#callApproved(
    round: Round,
    choice: Choice,
    { callee, input }: CallingApproved,
  ): AsyncGenerator<RunEvent, Next> {
    if (this.#toolCallsLeft <= 0) return stopAtLimit("toolCalls");
    yield* round.enterCall(callee);
    yield* toCallEvents(callee, input);
    const { services, model } = this.#setup;
    const request = this.#setup.request as ConversationRequest;
    const { text } = yield* this.#executeToolCall(round, callee, input, choice);
    const result = { kind: "result", callee, text } as const;
    choice.transcript = await beginAfterResult(model, request, choice.prompt, result, services.nowMs);
    if (choice.window !== undefined) choice.window.history = [...choice.window.history, result];
    return { phase: (await choice.window?.isDueAtStart()) ? "compacting" : "generating" };
  }

  /** Truncates the result to `toolOutputTokens`, or to less if the context needs it. */
  async *#executeToolCall(
    round: Round,
    callee: ServerCallee,
    input: string,
    choice: Choice,
    takenTokens: number = 0,
  ): AsyncGenerator<RunEvent, { text: string; fillsContext: boolean }> {
    const { model, services } = this.#setup;
    const toolOutputTokens = Math.min(services.limits.toolOutputTokens, choice.window?.resultTokens ?? Infinity);
    const spareTokens = choice.allowance.spareTokens - takenTokens;
    this.#toolCallsLeft -= 1;
    const result = yield* round.callTool(callee, input);
    const text = await truncateOutput(model.tokenizer, result.output, Math.min(toolOutputTokens, spareTokens));
    round.showResult({ ...result, output: text });
    return { text, fillsContext: text !== result.output && spareTokens <= toolOutputTokens };
  }
}
