import type { BuiltinTool } from "../../harmony/message.ts";
import type { Tool, ToolSession } from "../../tools/tool.ts";
import type { Sampling } from "../engine/engine.ts";
import { problemOf } from "../errors.ts";
import { type Conversation, type FollowUp, recipientOf } from "../model/conversation.ts";
import { type Model, openTranscript } from "../model/model.ts";
import type { Transcript } from "../model/transcript.ts";
import { type CacheRule, roundUsage, runUsage } from "../usage/counts.ts";
import type { Round, RunEvent } from "./events.ts";
import { type Call, RoundOutput } from "./round-output.ts";
import { type Allowance, afterError, afterRound, limited, type State } from "./transitions.ts";

export interface RunRequest {
  readonly conversation: Conversation;
  readonly sampling: Sampling;
  /** For all rounds together. */
  readonly maxOutputTokens?: number;
  readonly maxToolCalls?: number;
}

export interface AgentParts {
  readonly model: Model;
  readonly tools: ReadonlyMap<BuiltinTool, Tool>;
  readonly limits: { readonly rounds: number; readonly toolCalls: number };
  readonly cacheRule: CacheRule;
  nowMs(): number;
}

/** One run: `generating → callingTool → generating → … → finished`. */
export class HarmonyContext {
  readonly #parts: AgentParts;
  readonly #request: RunRequest;
  readonly #transcript: Transcript;
  readonly #rounds: Round[] = [];
  readonly #sessions: Map<BuiltinTool, ToolSession> = new Map();
  #toolCalls: number = 0;

  /** Throws if the prompt cannot be served. Nothing has been spent by then. */
  static async open(parts: AgentParts, request: RunRequest): Promise<HarmonyContext> {
    return new HarmonyContext(parts, request, await openTranscript(parts.model, request.conversation, parts.nowMs));
  }

  private constructor(parts: AgentParts, request: RunRequest, transcript: Transcript) {
    this.#parts = parts;
    this.#request = request;
    this.#transcript = transcript;
  }

  /** Never throws, and always ends with `runEnd`. It must be read to that end, which `signal` hastens. */
  async *run(signal: AbortSignal): AsyncGenerator<RunEvent> {
    yield { type: "runStart" };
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
    await Promise.allSettled([...this.#sessions.values()].map((session) => session.close()));
    const rounds = this.#rounds;
    yield {
      type: "runEnd",
      result: { end: state.end, rounds, usage: runUsage(rounds), cacheRule: this.#parts.cacheRule },
    };
  }

  async *#generate(followUp: FollowUp | undefined, signal: AbortSignal): AsyncGenerator<RunEvent, State> {
    const { conversation, sampling } = this.#request;
    const transcript = this.#transcript;
    if (followUp !== undefined) await transcript.append(followUp);
    const left = this.#allowance(0, 0);
    if (left.context <= 0) return limited("context");

    const output = new RoundOutput(conversation);
    // With one seed for all, every round would draw the same numbers.
    const seed = sampling.seed === undefined ? undefined : sampling.seed + this.#rounds.length;
    let next: State | undefined;
    try {
      const events = transcript.generate(Math.min(left.outputTokens, left.context), { ...sampling, seed }, signal);
      let step = await events.next();
      for (; !step.done; step = await events.next()) {
        yield* step.value.type === "promptAdmitted" ? [step.value] : output.read(step.value);
      }
      if (!step.value) signal.throwIfAborted();
      const { call, hasAnswered } = output;
      const ending = { stopped: step.value, call, hasAnswered, wasAskedToAnswer: followUp?.kind === "answerNow" };
      next = afterRound(ending, this.#allowance(1, transcript.outputTokens), conversation);
      return next;
    } finally {
      yield* this.#settle(output, next, signal);
    }
  }

  /** Every way out of a round comes through here. One that the engine never admitted cost nothing, and is no round. */
  *#settle(output: RoundOutput, next: State | undefined, signal: AbortSignal): Generator<RunEvent> {
    const { counts, timing } = this.#transcript;
    if (counts === undefined) return;
    const isPassedOn =
      next?.phase === "callingTool" || (next?.phase === "finished" && next.end.reason === "clientTool");
    const lacksAnswer = next?.phase === "generating" && next.followUp?.kind === "answerNow";
    const round: Round = {
      ...roundUsage(counts, this.#rounds.length, this.#parts.cacheRule),
      ...timing,
      outcome: next !== undefined ? "completed" : signal.aborted ? "cancelled" : "failed",
      tool: isPassedOn && output.call?.callee ? recipientOf(output.call.callee) : null,
      repairs: lacksAnswer ? [...output.repairs, "missing_answer"] : output.repairs,
    };
    this.#rounds.push(round);
    yield { type: "roundEnd", round };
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

  /** What is left after the settled rounds, and after `openRounds` more that have generated `openTokens`. */
  #allowance(openRounds: number, openTokens: number): Allowance {
    const { limits } = this.#parts;
    const { maxOutputTokens = Infinity, maxToolCalls = Infinity } = this.#request;
    return {
      outputTokens: maxOutputTokens - runUsage(this.#rounds).outputTokens - openTokens,
      context: this.#transcript.roomTokens,
      rounds: limits.rounds - this.#rounds.length - openRounds,
      toolCalls: Math.min(limits.toolCalls, maxToolCalls) - this.#toolCalls,
    };
  }
}
