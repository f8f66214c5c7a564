import type { ToolResult } from "../../tools/tool.ts";
import { problemOf } from "../errors.ts";
import { billedNameOf, calleesOf, type FollowUp, recipientOf, type ServerCallee } from "../model/conversation.ts";
import { countPrompt } from "../model/prompt.ts";
import { type RoundSource, type Start, startsOf } from "../model/round-source.ts";
import { type RoundPlace, type RoundUsage, type RunUsage, roundUsage, runUsage } from "../usage/counts.ts";
import { EMPTY_ROUND, type RoundFacts, type RunLabel } from "../usage/round-entry.ts";
import { CitationScanner } from "./citations.ts";
import type { Repair, Round, RunEnd, RunEvent } from "./events.ts";
import { withinBudget } from "./output-budget.ts";
import type { AgentParts, ApprovedCall, ConversationRequest, RunRequest } from "./request.ts";
import { RoundBook } from "./round-book.ts";
import { type Call, RoundOutput } from "./round-output.ts";
import { RunTools } from "./run-tools.ts";
import { type Allowance, afterError, afterRound, limited, type State } from "./transitions.ts";

/** One answer in the making. */
interface Choice {
  readonly index: number;
  readonly transcript: RoundSource;
  /** An earlier choice has been billed for the same prompt. */
  readonly isRepeat: boolean;
  readonly rounds: RoundUsage[];
}

/** One run. Each of its answers goes `generating → callingTool → generating → … → finished`. */
export class HarmonyContext {
  readonly label: RunLabel;
  readonly #parts: AgentParts;
  readonly #request: RunRequest;
  /** One for each answer. */
  readonly #prompts: readonly Start[];
  readonly #book: RoundBook;
  readonly #tools: RunTools;
  #toolCalls: number = 0;
  #choice: Choice;
  #isGenerating: boolean = false;

  /** Throws if the prompt cannot be served, or the first round may not start. Nothing has been spent by then. */
  static async open(
    parts: AgentParts,
    request: RunRequest,
    label: RunLabel,
    isCancelled: () => boolean,
  ): Promise<HarmonyContext> {
    const prompts = await startsOf(parts.model, request.source, request.maxOutputTokens);
    const repeated = prompts.flatMap((prompt) => Array<Start>(request.choices ?? 1).fill(prompt));
    const context = new HarmonyContext(parts, request, label, repeated);
    await context.#openRound(isCancelled);
    return context;
  }

  private constructor(parts: AgentParts, request: RunRequest, label: RunLabel, prompts: readonly Start[]) {
    this.label = label;
    this.#parts = parts;
    this.#request = request;
    this.#prompts = prompts;
    const heading = { run: label, model: parts.model.name, cacheRule: parts.cacheRule };
    this.#book = new RoundBook(parts.meter, heading, request.approved === undefined ? 1 : 0);
    this.#tools = new RunTools(request.tools, parts.containers, label.key);
    this.#choice = this.#choiceAt(0);
  }

  /** Up to the token that the latest event came from. */
  get usageSoFar(): RunUsage {
    const open = this.#openUsage;
    return runUsage(open === undefined ? this.#book.rounds : [...this.#book.rounds, open]);
  }

  /** In place of `run`. Never throws. */
  async abandon(): Promise<void> {
    await Promise.allSettled([this.#book.close()]);
  }

  /** Never throws, and always ends with `runEnd`. It must be read to that end, which `signal` hastens. */
  async *run(signal: AbortSignal): AsyncGenerator<RunEvent> {
    yield { type: "runStart" };
    let end: RunEnd = { reason: "cancelled" };
    for (const index of this.#prompts.keys()) {
      if (index > 0) this.#choice = this.#choiceAt(index);
      const { approved } = this.#request;
      let state: State = approved === undefined ? { phase: "generating" } : { phase: "callingApproved", ...approved };
      while (state.phase !== "finished") {
        try {
          signal.throwIfAborted();
          if (state.phase === "generating") state = yield* this.#generate(state.followUp, signal);
          else if (state.phase === "callingTool") state = yield* this.#callTool(state.callee, state.call, signal);
          else state = yield* this.#callApproved(state, signal);
        } catch (error) {
          state = afterError(problemOf(error, "server_error"), signal.aborted, this.#book.rounds.length > 0);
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

  #choiceAt(index: number): Choice {
    const prompt = this.#prompts[index] as Start;
    const transcript = prompt.begin(this.#parts.nowMs);
    // A choice that a limit refused has paid for nothing.
    const isShared = prompt.isBilledOnce && prompt === this.#prompts[index - 1];
    const isRepeat = isShared && (this.#choice.isRepeat || this.#choice.rounds.length > 0);
    return { index, transcript, isRepeat, rounds: [] };
  }

  /** How many tokens the next round may generate, and whether its key's budget is what limits them. */
  async #openRound(isCancelled: () => boolean): Promise<{ maxTokens: number; wasRationed: boolean } | undefined> {
    const { index, transcript } = this.#choice;
    const { outputTokens, context } = this.#allowance(0);
    const demand = {
      inputTokens: this.#place === "repeat" ? 0 : this.#parts.model.engine.contextTokens - context,
      maxOutputTokens: Math.min(outputTokens, context),
      tools: calleesOf(transcript.conversation)
        .filter(({ kind }) => kind === "builtin")
        .map(billedNameOf),
    };
    const choice = this.#prompts.length > 1 ? index : undefined;
    const maxTokens = await this.#book.open({ choice, countsIfLost: transcript.countsIfLost }, demand, isCancelled);
    return maxTokens === undefined ? undefined : { maxTokens, wasRationed: maxTokens < demand.maxOutputTokens };
  }

  async *#generate(followUp: FollowUp | undefined, signal: AbortSignal): AsyncGenerator<RunEvent, State> {
    const { sampling, stopSequences, topLogprobs, needsObjectArguments = false } = this.#request;
    const { transcript } = this.#choice;
    if (followUp !== undefined) await transcript.append(followUp);
    if (transcript.roomTokens <= 0) return limited("context");
    const grant = await this.#openRound(() => signal.aborted);
    if (grant === undefined) throw signal.reason;

    const { conversation } = transcript;
    // An answer that is held to a schema must stay as it was written.
    const cites = conversation.builtins.includes("browser") && conversation.responseFormat === undefined;
    const citations = cites ? new CitationScanner((...place) => this.#tools.sourceOf(...place)) : undefined;
    const output = new RoundOutput(conversation, needsObjectArguments, citations);
    // With one seed for all, every round would draw the same numbers.
    const seed = sampling.seed === undefined ? undefined : sampling.seed + this.#book.rounds.length;
    const decoding = { sampling: { ...sampling, seed }, stopSequences, topLogprobs, cacheOwner: this.label.key };
    /** What tells a client that the round is over. It waits until the round is durable. */
    const closing: RunEvent[] = [];
    let next: State | undefined;
    this.#isGenerating = true;
    try {
      const events = transcript.generate(grant.maxTokens, decoding, signal);
      let step = await events.next();
      for (; !step.done; step = await events.next()) {
        if (step.value.type === "promptAdmitted") await this.#book.follow(() => this.#factsOf(output, "interrupted"));
        for (const event of step.value.type === "promptAdmitted" ? [step.value] : output.read(step.value)) {
          if (closing.length > 0 || (transcript.isOver && "complete" in event)) closing.push(event);
          else yield event;
        }
      }
      if (step.value.by === "cut") signal.throwIfAborted();
      const { call, hasAnswered } = output;
      const ending = { ...grant, stop: step.value, call, hasAnswered, wasAskedToAnswer: transcript.opensAnswer };
      next = afterRound(ending, this.#allowance(1), conversation);
      return next;
    } finally {
      yield* this.#settle(output, next, closing, signal);
    }
  }

  /** Every way out of a round comes through here. One that the engine never admitted cost nothing, and is no round. */
  async *#settle(
    output: RoundOutput,
    next: State | undefined,
    closing: readonly RunEvent[],
    signal: AbortSignal,
  ): AsyncGenerator<RunEvent> {
    const facts = this.#factsOf(output, next !== undefined ? "completed" : signal.aborted ? "cancelled" : "failed");
    this.#isGenerating = false;
    if (facts !== undefined) {
      const isPassedOn =
        next?.phase === "callingTool" || (next?.phase === "finished" && next.end.reason === "clientTool");
      const lacksAnswer = next?.phase === "generating" && next.followUp?.kind === "answerNow";
      const tool = isPassedOn && output.call?.callee ? billedNameOf(output.call.callee) : null;
      const repairs: Repair[] = lacksAnswer ? [...output.repairs, "missing_answer"] : output.repairs;
      this.#choice.rounds.push(this.#book.list({ ...facts, tool, repairs }));
    }
    try {
      await (next?.phase === "callingTool" ? this.#book.awaitTool() : this.#book.close());
    } catch (error) {
      yield* closing.map((event) => ("complete" in event ? { ...event, complete: false } : event));
      throw error;
    }
    yield* closing;
  }

  get #place(): RoundPlace {
    const { isRepeat, rounds } = this.#choice;
    return this.#book.nextRound === 1 ? "first" : isRepeat && rounds.length === 0 ? "repeat" : "later";
  }

  /** Of the round that is generating, once the engine has admitted it. */
  get #openUsage(): RoundUsage | undefined {
    const counts = this.#isGenerating ? this.#choice.transcript.counts : undefined;
    return counts && roundUsage(counts, this.#place, this.#parts.cacheRule);
  }

  #factsOf({ repairs }: RoundOutput, outcome: RoundFacts["outcome"]): RoundFacts | undefined {
    const usage = this.#openUsage;
    return (
      usage && { ...usage, ...this.#choice.transcript.timing, outcome, repairs, tool: null, toolCalls: 0, toolMs: null }
    );
  }

  async *#callTool(callee: ServerCallee, call: Call, signal: AbortSignal): AsyncGenerator<RunEvent, State> {
    const text = yield* this.#resultOf(callee, call.input, signal);
    return {
      phase: "generating",
      followUp: { kind: "reply", author: recipientOf(callee), channel: call.channel, text },
    };
  }

  /** Round 0. The prompt ends in this call, and is rendered again with its result. */
  async *#callApproved({ callee, input }: ApprovedCall, signal: AbortSignal): AsyncGenerator<RunEvent, State> {
    if (this.#allowance(0).toolCalls <= 0) return limited("toolCalls");
    const { model, nowMs } = this.#parts;
    const { source, maxOutputTokens } = this.#request as ConversationRequest;
    this.#book.list({ ...EMPTY_ROUND, outcome: "completed", tool: billedNameOf(callee) });
    await this.#book.awaitTool();
    yield* [
      { type: "callStart", callee },
      { type: "text", delta: input },
      { type: "callEnd", complete: true },
    ] as const;
    const text = yield* this.#resultOf(callee, input, signal);

    const turns = [...source.conversation.turns, { kind: "result", callee, text } as const];
    const answered = { ...source, conversation: { ...source.conversation, turns } };
    const [prompt] = (await startsOf(model, answered, maxOutputTokens)) as [Start];
    // Truncation may have made room for the result, so the run's first prompt is no measure of it.
    const unanswered = { ...prompt.conversation, turns: prompt.conversation.turns.slice(0, -1) };
    const appendedTokens =
      prompt.tokens - (await countPrompt(model, { kind: "conversation", conversation: unanswered }));
    this.#choice = { ...this.#choice, transcript: prompt.begin(nowMs, appendedTokens) };
    return { phase: "generating" };
  }

  /** Makes the call that the open round ended in, and enters that round. */
  async *#resultOf(callee: ServerCallee, input: string, signal: AbortSignal): AsyncGenerator<RunEvent, string> {
    const { model, limits, nowMs } = this.#parts;
    this.#toolCalls += 1;
    yield { type: "toolStart" };
    const round = this.#book.rounds.at(-1) as Round;
    if (signal.aborted) this.#book.list({ ...round, outcome: "cancelled" });
    signal.throwIfAborted();
    const startedMs = nowMs();
    let result: ToolResult | undefined;
    try {
      result = await this.#tools.call(callee, input, signal);
    } finally {
      const outcome = signal.aborted ? "cancelled" : round.outcome;
      const made = result?.isOverLimit ? undefined : ({ toolCalls: 1, toolMs: nowMs() - startedMs } as const);
      this.#book.list({ ...round, outcome, ...made });
      await this.#book.close();
    }
    const output = await withinBudget(model.tokenizer, result.output, limits.toolOutputTokens);
    yield { type: "toolResult", result: { ...result, output } };
    return output;
  }

  /** What an answer has left after its settled rounds, and after the one that is open, if any. */
  #allowance(openRounds: 0 | 1): Allowance {
    const { transcript, rounds } = this.#choice;
    const { limits } = this.#parts;
    const { maxOutputTokens = Infinity, maxToolCalls = Infinity } = this.#request;
    return {
      outputTokens: maxOutputTokens - runUsage(rounds).outputTokens - transcript.outputTokens,
      context: transcript.roomTokens,
      rounds: limits.rounds - rounds.length - openRounds,
      toolCalls: Math.min(limits.toolCalls, maxToolCalls) - this.#toolCalls,
    };
  }
}
