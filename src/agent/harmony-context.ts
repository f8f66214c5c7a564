import type { BuiltinTool } from "../../harmony/message.ts";
import type { Tool, ToolSession } from "../../tools/tool.ts";
import { problemOf } from "../errors.ts";
import { type FollowUp, recipientOf } from "../model/conversation.ts";
import type { Model } from "../model/model.ts";
import { type ConversationSource, type Prompt, type PromptSource, promptsOf } from "../model/prompt.ts";
import { type Decoding, Transcript } from "../model/transcript.ts";
import { type CacheRule, type RoundUsage, type RunUsage, roundUsage, runUsage } from "../usage/counts.ts";
import type { Round, RunEnd, RunEvent } from "./events.ts";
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
  nowMs(): number;
}

/** One answer in the making. */
interface Choice {
  readonly index: number;
  readonly transcript: Transcript;
  /** An earlier choice had the same prompt. */
  readonly isRepeat: boolean;
  readonly rounds: Round[];
}

/** One run. Each of its answers goes `generating → callingTool → generating → … → finished`. */
export class HarmonyContext {
  readonly #parts: AgentParts;
  readonly #request: RunRequest;
  /** One for each answer. */
  readonly #prompts: readonly Prompt[];
  readonly #rounds: Round[] = [];
  readonly #sessions: Map<BuiltinTool, ToolSession> = new Map();
  #toolCalls: number = 0;
  /** The answer that has a round open. */
  #generating: Choice | undefined;

  /** Throws if the prompt cannot be served. Nothing has been spent by then. */
  static async open(parts: AgentParts, request: RunRequest): Promise<HarmonyContext> {
    const prompts = await promptsOf(parts.model, request.source, request.maxOutputTokens);
    const repeated = prompts.flatMap((prompt) => Array<Prompt>(request.choices ?? 1).fill(prompt));
    return new HarmonyContext(parts, request, repeated);
  }

  private constructor(parts: AgentParts, request: RunRequest, prompts: readonly Prompt[]) {
    this.#parts = parts;
    this.#request = request;
    this.#prompts = prompts;
  }

  /** Up to the token that the latest event came from. */
  get usageSoFar(): RunUsage {
    const open = this.#generating && this.#usageOf(this.#generating);
    return runUsage(open === undefined ? this.#rounds : [...this.#rounds, open]);
  }

  /** Never throws, and always ends with `runEnd`. It must be read to that end, which `signal` hastens. */
  async *run(signal: AbortSignal): AsyncGenerator<RunEvent> {
    const { model, nowMs, cacheRule } = this.#parts;
    yield { type: "runStart" };
    let end: RunEnd = { reason: "cancelled" };
    for (const [index, prompt] of this.#prompts.entries()) {
      const isRepeat = prompt === this.#prompts[index - 1];
      const choice: Choice = { index, isRepeat, transcript: new Transcript(model, prompt, nowMs), rounds: [] };
      let state: State = { phase: "generating" };
      while (state.phase !== "finished") {
        try {
          signal.throwIfAborted();
          state = yield* state.phase === "generating"
            ? this.#generate(choice, state.followUp, signal)
            : this.#callTool(state.tool, state.call, signal);
        } catch (error) {
          state = afterError(problemOf(error, "server_error"), signal.aborted);
        }
      }
      end = state.end;
      if (end.reason === "cancelled" || end.reason === "failed") break;
      yield { type: "choiceEnd", end };
    }
    await Promise.allSettled([...this.#sessions.values()].map((session) => session.close()));
    yield { type: "runEnd", result: { end, rounds: this.#rounds, usage: this.usageSoFar, cacheRule } };
  }

  async *#generate(
    choice: Choice,
    followUp: FollowUp | undefined,
    signal: AbortSignal,
  ): AsyncGenerator<RunEvent, State> {
    const { sampling, stopSequences, topLogprobs, needsObjectArguments = false } = this.#request;
    const { transcript } = choice;
    if (followUp !== undefined) await transcript.append(followUp);
    const left = this.#allowance(choice, 0);
    if (left.context <= 0) return limited("context");

    const output = new RoundOutput(transcript.conversation, needsObjectArguments);
    // With one seed for all, every round would draw the same numbers.
    const seed = sampling.seed === undefined ? undefined : sampling.seed + this.#rounds.length;
    const decoding = { sampling: { ...sampling, seed }, stopSequences, topLogprobs };
    let next: State | undefined;
    this.#generating = choice;
    try {
      const events = transcript.generate(Math.min(left.outputTokens, left.context), decoding, signal);
      let step = await events.next();
      for (; !step.done; step = await events.next()) {
        for (const event of step.value.type === "promptAdmitted" ? [step.value] : output.read(step.value)) yield event;
      }
      if (step.value.by === "cut") signal.throwIfAborted();
      const { call, hasAnswered } = output;
      const ending = { stop: step.value, call, hasAnswered, wasAskedToAnswer: transcript.opensAnswer };
      next = afterRound(ending, this.#allowance(choice, 1), transcript.conversation);
      return next;
    } finally {
      this.#generating = undefined;
      yield* this.#settle(choice, output, next, signal);
    }
  }

  /** Every way out of a round comes through here. One that the engine never admitted cost nothing, and is no round. */
  *#settle(choice: Choice, output: RoundOutput, next: State | undefined, signal: AbortSignal): Generator<RunEvent> {
    const usage = this.#usageOf(choice);
    if (usage === undefined) return;
    const isPassedOn =
      next?.phase === "callingTool" || (next?.phase === "finished" && next.end.reason === "clientTool");
    const lacksAnswer = next?.phase === "generating" && next.followUp?.kind === "answerNow";
    const round: Round = {
      ...usage,
      ...choice.transcript.timing,
      choice: this.#prompts.length > 1 ? choice.index : undefined,
      outcome: next !== undefined ? "completed" : signal.aborted ? "cancelled" : "failed",
      tool: isPassedOn && output.call?.callee ? recipientOf(output.call.callee) : null,
      repairs: lacksAnswer ? [...output.repairs, "missing_answer"] : output.repairs,
    };
    this.#rounds.push(round);
    choice.rounds.push(round);
    yield { type: "roundEnd", round };
  }

  #usageOf({ transcript: { counts }, isRepeat, rounds }: Choice): RoundUsage | undefined {
    const place = this.#rounds.length === 0 ? "first" : isRepeat && rounds.length === 0 ? "repeat" : "later";
    return counts && roundUsage(counts, place, this.#parts.cacheRule);
  }

  async *#callTool(name: BuiltinTool, call: Call, signal: AbortSignal): AsyncGenerator<RunEvent, State> {
    const session = this.#sessions.get(name) ?? this.#parts.tools.get(name)?.open();
    if (session === undefined) throw new Error(`The run asked for ${name}, which is not permitted.`);
    this.#sessions.set(name, session);
    this.#toolCalls += 1;
    yield { type: "toolStart" };
    const result = await session.call(call.input, signal);
    yield { type: "toolResult", result };
    return {
      phase: "generating",
      followUp: { kind: "reply", author: name, channel: call.channel, text: result.output },
    };
  }

  /** What an answer has left after its settled rounds, and after the one that is open, if any. */
  #allowance({ transcript, rounds }: Choice, openRounds: 0 | 1): Allowance {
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
