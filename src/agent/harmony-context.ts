import type { BuiltinTool } from "../../harmony/message.ts";
import type { Tool, ToolSession } from "../../tools/tool.ts";
import { problemOf } from "../errors.ts";
import { type FollowUp, recipientOf } from "../model/conversation.ts";
import type { Model } from "../model/model.ts";
import { type ConversationSource, type Prompt, type PromptSource, promptsOf } from "../model/prompt.ts";
import { type Decoding, Transcript } from "../model/transcript.ts";
import {
  type CacheRule,
  type RoundPlace,
  type RoundUsage,
  type RunUsage,
  roundUsage,
  runUsage,
} from "../usage/counts.ts";
import type { Meter } from "../usage/meter.ts";
import type { RoundFacts, RunLabel } from "../usage/round-entry.ts";
import type { Repair, Round, RunEnd, RunEvent } from "./events.ts";
import { RoundBook } from "./round-book.ts";
import { type Call, RoundOutput } from "./round-output.ts";
import { type Allowance, afterError, afterRound, limited, type State } from "./transitions.ts";

export interface RunRequest extends Decoding {
  readonly source: PromptSource;
  /** How many answers to give to each prompt. */
  readonly choices?: number;
  /** For all rounds of an answer together. */
  readonly maxOutputTokens?: number;
  readonly maxToolCalls?: number;
  /** The API cannot carry arguments that are no JSON object, so the model is asked to mend them. */
  readonly needsObjectArguments?: boolean;
}

export type ConversationRequest = RunRequest & { readonly source: ConversationSource };

export interface AgentParts {
  readonly model: Model;
  readonly tools: ReadonlyMap<BuiltinTool, Tool>;
  readonly limits: { readonly rounds: number; readonly toolCalls: number };
  readonly cacheRule: CacheRule;
  readonly meter: Meter;
  nowMs(): number;
}

/** One answer in the making. */
interface Choice {
  readonly index: number;
  readonly transcript: Transcript;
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
  readonly #prompts: readonly Prompt[];
  readonly #book: RoundBook;
  readonly #sessions: Map<BuiltinTool, ToolSession> = new Map();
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
    const prompts = await promptsOf(parts.model, request.source, request.maxOutputTokens);
    const repeated = prompts.flatMap((prompt) => Array<Prompt>(request.choices ?? 1).fill(prompt));
    const context = new HarmonyContext(parts, request, label, repeated);
    await context.#openRound(isCancelled);
    return context;
  }

  private constructor(parts: AgentParts, request: RunRequest, label: RunLabel, prompts: readonly Prompt[]) {
    this.label = label;
    this.#parts = parts;
    this.#request = request;
    this.#prompts = prompts;
    this.#book = new RoundBook(parts.meter, { run: label, model: parts.model.name, cacheRule: parts.cacheRule });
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
      let state: State = { phase: "generating" };
      while (state.phase !== "finished") {
        try {
          signal.throwIfAborted();
          state = yield* state.phase === "generating"
            ? this.#generate(state.followUp, signal)
            : this.#callTool(state.tool, state.call, signal);
        } catch (error) {
          state = afterError(problemOf(error, "server_error"), signal.aborted);
        }
      }
      end = state.end;
      if (end.reason === "cancelled" || end.reason === "failed") break;
      yield { type: "choiceEnd", end };
    }
    await Promise.allSettled([this.#book.close(), ...[...this.#sessions.values()].map((session) => session.close())]);
    const { cacheRule } = this.#parts;
    yield { type: "runEnd", result: { end, rounds: this.#book.rounds, usage: this.usageSoFar, cacheRule } };
  }

  #choiceAt(index: number): Choice {
    const prompt = this.#prompts[index] as Prompt;
    const transcript = new Transcript(this.#parts.model, prompt, this.#parts.nowMs);
    // A choice that a limit refused has paid for nothing.
    const isRepeat = prompt === this.#prompts[index - 1] && (this.#choice.isRepeat || this.#choice.rounds.length > 0);
    return { index, transcript, isRepeat, rounds: [] };
  }

  /** How many tokens the next round may generate, and whether its key's budget is what limits them. */
  async #openRound(isCancelled: () => boolean): Promise<{ maxTokens: number; wasRationed: boolean } | undefined> {
    const { index, transcript } = this.#choice;
    const { outputTokens, context } = this.#allowance(0);
    const demand = {
      inputTokens: this.#place === "repeat" ? 0 : this.#parts.model.engine.contextTokens - context,
      maxOutputTokens: Math.min(outputTokens, context),
      tools: transcript.conversation.builtins,
    };
    const maxTokens = await this.#book.open(this.#prompts.length > 1 ? index : undefined, demand, isCancelled);
    return maxTokens === undefined ? undefined : { maxTokens, wasRationed: maxTokens < demand.maxOutputTokens };
  }

  async *#generate(followUp: FollowUp | undefined, signal: AbortSignal): AsyncGenerator<RunEvent, State> {
    const { sampling, stopSequences, topLogprobs, needsObjectArguments = false } = this.#request;
    const { transcript } = this.#choice;
    if (followUp !== undefined) await transcript.append(followUp);
    if (transcript.roomTokens <= 0) return limited("context");
    const grant = await this.#openRound(() => signal.aborted);
    if (grant === undefined) throw signal.reason;

    const output = new RoundOutput(transcript.conversation, needsObjectArguments);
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
      next = afterRound(ending, this.#allowance(1), transcript.conversation);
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
      const tool = isPassedOn && output.call?.callee ? recipientOf(output.call.callee) : null;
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
    return this.#book.rounds.length === 0 ? "first" : isRepeat && rounds.length === 0 ? "repeat" : "later";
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

  async *#callTool(name: BuiltinTool, call: Call, signal: AbortSignal): AsyncGenerator<RunEvent, State> {
    const { tools, nowMs } = this.#parts;
    const session = this.#sessions.get(name) ?? tools.get(name)?.open();
    if (session === undefined) throw new Error(`The run asked for ${name}, which is not permitted.`);
    this.#sessions.set(name, session);
    this.#toolCalls += 1;
    yield { type: "toolStart" };
    const round = this.#book.rounds.at(-1) as Round;
    if (signal.aborted) this.#book.list({ ...round, outcome: "cancelled" });
    signal.throwIfAborted();
    const startedMs = nowMs();
    const result = await session.call(call.input, signal).finally(() => {
      const outcome = signal.aborted ? "cancelled" : round.outcome;
      this.#book.list({ ...round, outcome, toolCalls: 1, toolMs: nowMs() - startedMs });
      return this.#book.close();
    });
    yield { type: "toolResult", result };
    return {
      phase: "generating",
      followUp: { kind: "reply", author: name, channel: call.channel, text: result.output },
    };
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
