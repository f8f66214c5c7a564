import type { Channel } from "../../harmony/message.ts";
import type { ToolResult } from "../../tools/tool.ts";
import { billedName, type Callee, NO_CONVERSATION, type ServerCallee } from "../model/conversation.ts";
import { NO_TEXT, type RoundText } from "../model/round-text.ts";
import type { RoundRequest, Stop } from "../model/transcript.ts";
import type { RoundUsage } from "../usage/counts.ts";
import type { OpenEntry } from "../usage/meter.ts";
import { EMPTY_ROUND, type RoundFacts, type RoundHeading } from "../usage/round-entry.ts";
import type { Choice } from "./choice.ts";
import { findCorrection } from "./corrections.ts";
import type { Repair, RoundRecord, RunEvent } from "./events.ts";
import type { ForcingCause } from "./forced-answer.ts";
import type { RunSetup } from "./request.ts";
import { isForClient, RoundOutput } from "./round-output.ts";
import type { RunTools } from "./run-tools.ts";
import { afterRound, type CallingTool, type Finished, type Generating } from "./transitions.ts";

export interface RoundSetup extends RunSetup {
  readonly tools: RunTools;
  readonly choice: Choice;
  /** Undefined in a run that gives one answer. */
  readonly choiceIndex: number | undefined;
  readonly number: number;
  readonly isCompaction: boolean;
  /** How many of the run's rounds have been settled. */
  readonly earlierRounds: number;
  readonly signal: AbortSignal;
  /** Set for a round that generates nothing, and makes a further call of the generation before it. */
  readonly queuedCallee?: ServerCallee;
}

/** A round that only makes a call sends a provider nothing. Without the zero, it would leave its run unpriced. */
const FREE_AT_PROVIDER: RoundFacts = { ...EMPTY_ROUND, upstreamCostPicoUsd: 0n };

/**
 * One round, from its reservation to its ledger entry: a generation, and the call that it ends in. It stays open in the
 * ledger until that call is done. However it ends, `settle` must follow.
 */
export class Round {
  /** From 1. Round 0 is a call that the client has approved, which comes before any generation and has no tokens. */
  readonly number: number;
  readonly #setup: RoundSetup;
  readonly #entry: OpenEntry;
  readonly #repairs: Repair[] = [];
  /** Events that tell a client that the round is over. They are held until the ledger write succeeds. */
  readonly #heldEvents: RunEvent[] = [];
  #output: RoundOutput | undefined;
  #interruption: ForcingCause | undefined;
  /** Undefined until the generation has ended. */
  #outcome: RoundFacts["outcome"] | undefined;
  #call: Pick<RoundFacts, "tool" | "toolCalls" | "toolMs"> = { tool: null, toolCalls: 0, toolMs: null };

  /** Throws if the key's limits refuse the round. Undefined if the run was cancelled while it waited for its budget. */
  static async open(setup: RoundSetup): Promise<Round | undefined> {
    const { services, model, label, choice, choiceIndex, number, isCompaction, earlierRounds, queuedCallee, signal } =
      setup;
    const heading: RoundHeading = {
      run: label,
      round: number,
      choice: choiceIndex,
      model: model.name,
      cacheRule: model.cacheRule,
      countsIfLost: queuedCallee ? FREE_AT_PROVIDER : choice.transcript.countsIfLost,
      isCompaction,
      promptChange: queuedCallee ? undefined : choice.promptChange,
    };
    const demand = queuedCallee
      ? { inputTokens: 0, maxOutputTokens: 0, tools: [billedName(queuedCallee)] }
      : choice.demand;
    const entry = await services.meter.open(heading, { ...demand, isFirst: earlierRounds === 0 }, signal);
    return entry && new Round(setup, entry);
  }

  private constructor(setup: RoundSetup, entry: OpenEntry) {
    this.number = setup.number;
    this.#setup = setup;
    this.#entry = entry;
  }

  /** Undefined until the engine has admitted the prompt or, in a round that only makes a call, until `enterCall`. */
  get usage(): RoundUsage | undefined {
    const { choice, queuedCallee } = this.#setup;
    const usage = queuedCallee ? undefined : choice.usage;
    if (usage !== undefined || this.#call.tool === null) return usage;
    return choice.transcript.countsIfLost === undefined ? EMPTY_ROUND : FREE_AT_PROVIDER;
  }

  /** Generates the model's output. `conclude` must follow, unless it throws. */
  generate(state: Generating): AsyncGenerator<RunEvent, Stop> {
    const { request, tools, choice, label, earlierRounds } = this.#setup;
    const { followUp, cause } = state;
    const { conversation } = choice.transcript;
    const task = followUp?.next ?? "anything";
    if (cause !== undefined) this.#repairs.push(task === "anything" ? "repetition_warning" : cause);
    if (task === "answer") choice.answerForced = cause;

    // Replacing citation markers could break an answer that must match a schema.
    const findSource = conversation.responseFormat ? undefined : tools.findCitationSource(conversation);
    const toolbox = task === "answer" ? NO_CONVERSATION : conversation;
    const output = new RoundOutput(toolbox, request, findSource);
    this.#output = output;

    const mustCall = this.#mustCall(state);
    // Interrupting helps only if another round can follow.
    const mayInterrupt = task === "anything" && choice.allowance.rounds > 0;
    const shouldInterrupt = (channel: Channel): boolean => {
      // A required call or a client's call is not interrupted: the client may already have part of it.
      const isFinalCall = output.calls.some((call) => mustCall || isForClient(call));
      if (mayInterrupt && !isFinalCall) this.#interruption = choice.findInterruption(channel, output);
      return this.#interruption !== undefined;
    };

    // With the same seed, every round would draw the same random numbers.
    const seed = request.sampling.seed === undefined ? undefined : request.sampling.seed + earlierRounds;
    const maxTokens = this.#entry.outputTokens;
    return this.#readOutput(output, {
      sampling: { ...request.sampling, seed },
      stopSequences: request.stopSequences,
      topLogprobs: request.topLogprobs,
      scoresPrompt: request.scoresPrompt,
      cacheOwner: label.key,
      maxTokens,
      isBudgetCapped: maxTokens < choice.demand.maxOutputTokens,
      budget: this.#entry,
      shouldInterrupt,
    });
  }

  /** Generates a summary. The client is told of the round, but not of its messages. */
  async *summarise(): AsyncGenerator<RunEvent, { stop: Stop; summary: string }> {
    const events = this.generate({ phase: "generating" });
    let summary = "";
    let isSummaryText = false;
    try {
      let step = await events.next();
      for (; !step.done; step = await events.next()) {
        const event = step.value;
        if (event.type === "messageStart" || event.type === "callStart")
          isSummaryText = event.type === "messageStart" && event.channel !== "analysis";
        else if (event.type === "text" && isSummaryText) summary += event.delta;
        else if (event.type === "promptAdmitted" || event.type === "promptProgress") yield event;
      }
      if (step.value.by !== "lostAttempt") this.#outcome = "completed";
      if (step.value.by === "cut") this.#repairs.push("summary_cut");
      return { stop: step.value, summary: summary.trim() };
    } finally {
      this.#heldEvents.length = 0;
    }
  }

  /** Decides what the run does after this round's generation. */
  conclude(state: Generating, stop: Stop, toolCallsLeft: number): Generating | CallingTool | Finished {
    if (stop.by === "lostAttempt") return { ...state, isRetry: true };
    const { choice } = this.#setup;
    const output = this.#output as RoundOutput;
    for (const rejected of choice.transcript.rejectedCalls ?? []) output.addRejected(rejected);
    const ending = {
      ...{ stop, output, mustCall: this.#mustCall(state), interruption: this.#interruption },
      waiting: output.calls
        .map((call) => ({ call, correction: findCorrection(call, choice.transcript) }))
        .filter(({ call, correction }) => correction !== undefined || !isForClient(call)),
      wasAnswerForced: state.followUp?.next === "answer",
      cannotForceAnswer: choice.transcript.opensAnswer,
    };
    const next = afterRound(ending, { ...choice.allowance, toolCalls: toolCallsLeft }, choice.repetition);
    this.#outcome = "completed";
    if (next.phase === "finished" && next.end.reason === "clientTool")
      this.#recordTool(output.calls.find(({ isShown }) => isShown)?.callee as Callee);
    if (next.phase === "generating" && next.followUp?.next === "answer" && next.cause === undefined)
      output.repairs.push("missing_answer");
    return next;
  }

  /** Writes the round and its call to the ledger before the tool runs, so that a crash cannot lose either. */
  async *enterCall(callee: ServerCallee): AsyncGenerator<RunEvent> {
    this.#outcome = "completed";
    this.#recordTool(callee);
    const facts = this.#facts("completed");
    yield* this.#releaseEventsAfter(this.#entry.follow(() => facts && { ...facts, toolCalls: 1 }));
  }

  async *callTool(callee: ServerCallee, input: string): AsyncGenerator<RunEvent, ToolResult> {
    const { services, tools, signal } = this.#setup;
    signal.throwIfAborted();
    yield { type: "toolStart" };
    if (signal.aborted) this.#outcome = "cancelled";
    signal.throwIfAborted();
    const startedMs = services.nowMs();
    let result: ToolResult | undefined;
    try {
      result = await tools.call(callee, input, signal);
      return result;
    } finally {
      if (signal.aborted) this.#outcome = "cancelled";
      if (!result?.isOverLimit) this.#call = { ...this.#call, toolCalls: 1, toolMs: services.nowMs() - startedMs };
    }
  }

  /** The client gets the result once the call is in the ledger. */
  showResult(result: ToolResult): void {
    this.#heldEvents.push({ type: "toolResult", result });
  }

  /** Appends the round to `settled` and writes its ledger entry, unless the engine never admitted its prompt. */
  async *settle(settled: RoundRecord[]): AsyncGenerator<RunEvent> {
    const { choice, choiceIndex, isCompaction, queuedCallee, signal } = this.#setup;
    const { transcript } = choice;
    const promptChange = queuedCallee ? undefined : choice.promptChange;
    const readText = async (): Promise<RoundText> => (queuedCallee ? NO_TEXT : transcript.readText());
    const facts = this.#facts(this.#outcome ?? (signal.aborted ? "cancelled" : "failed"));
    const { content, written } = this.#entry.close(facts);
    const cost = content?.cost_pico_usd ?? null;
    const round: RoundRecord | undefined = facts && {
      ...facts,
      choice: choiceIndex,
      isCompaction,
      promptChange,
      costPicoUsd: cost === null ? null : BigInt(cost),
    };
    if (round !== undefined) settled.push(round);
    const write = written.then(() => {
      if (round !== undefined) round.entry = content;
    });
    try {
      yield* this.#releaseEventsAfter(write);
    } finally {
      if (round !== undefined) yield { type: "roundEnd", round, readText };
    }
  }

  async *#readOutput(output: RoundOutput, order: RoundRequest): AsyncGenerator<RunEvent, Stop> {
    const { choice, signal } = this.#setup;
    const events = choice.transcript.generate(order, signal);
    let step = await events.next();
    for (; !step.done; step = await events.next()) {
      if (step.value.type === "promptAdmitted") {
        // A failed progress write does not stop the round. The final entry is retried until it is written.
        await this.#entry.follow(() => this.#facts("interrupted")).catch(() => undefined);
        yield step.value;
        continue;
      }
      if (step.value.type === "promptProgress" || step.value.type === "tokenScores") {
        yield step.value;
        continue;
      }
      for (const event of output.read(step.value)) {
        const endsRound = choice.transcript.isOver && "complete" in event;
        if (endsRound || this.#heldEvents.length > 0) this.#heldEvents.push(event);
        else yield event;
      }
    }
    if (step.value.by === "cut" || step.value.by === "budget") signal.throwIfAborted();
    return step.value;
  }

  /** If the write fails, the open message or call ends as incomplete, and the tool's result is withheld. */
  async *#releaseEventsAfter(write: Promise<void>): AsyncGenerator<RunEvent> {
    const events = this.#heldEvents.splice(0);
    try {
      await write;
    } catch (error) {
      const shown = events.filter(({ type }) => type !== "toolResult");
      yield* shown.map((event) => ("complete" in event ? { ...event, complete: false } : event));
      throw error;
    }
    yield* events;
  }

  #mustCall({ followUp }: Generating): boolean {
    const isStillDue = followUp === undefined || followUp.next === "call";
    return this.#setup.choice.transcript.conversation.forced !== undefined && isStillDue;
  }

  #recordTool(callee: Callee): void {
    this.#call = { ...this.#call, tool: billedName(callee) };
  }

  #facts(outcome: RoundFacts["outcome"]): RoundFacts | undefined {
    const { usage } = this;
    const repairs = [...this.#repairs, ...(this.#output?.repairs ?? [])];
    const { timing } = this.#setup.choice.transcript;
    const ownTiming = this.#setup.queuedCallee ? { prefillMs: 0, decodeMs: 0 } : timing;
    return usage && { ...usage, ...ownTiming, ...this.#call, outcome, repairs };
  }
}
