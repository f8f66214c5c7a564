import { toProblem } from "../errors.ts";
import type { FollowUp, ServerCallee } from "../model/conversation.ts";
import type { Stop } from "../model/transcript.ts";
import { type CallReply, replyTo } from "./corrections.ts";
import type { Limit, RunEnd, RunLimit } from "./events.ts";
import { answerNote, callNote, type ForcingCause, warningNote } from "./forced-answer.ts";
import type { RepeatVerdict, RepetitionDetector } from "./repetition.ts";
import type { ApprovedCall } from "./request.ts";
import type { ModelCall, RoundOutput } from "./round-output.ts";

export interface Generating {
  readonly phase: "generating";
  readonly followUp?: FollowUp;
  /** Why the follow-up forces an answer or a call, or warns the model. */
  readonly cause?: ForcingCause;
  /** The round before was a lost attempt at the same prompt. */
  readonly isRetry?: boolean;
}

export interface CallingTool {
  readonly phase: "callingTool";
  readonly callee: ServerCallee;
  readonly call: ModelCall;
  /** What the model thought before the call. */
  readonly reasoning: string;
  /** Why the next round must be the final answer, if it must. */
  readonly lastRoundCause: ForcingCause | undefined;
}

export interface CallingApproved extends ApprovedCall {
  readonly phase: "callingApproved";
}

/** The model is to summarise its history. */
export interface Compacting {
  readonly phase: "compacting";
}

export interface Finished {
  readonly phase: "finished";
  readonly end: RunEnd;
}

/** What a run may still spend. `spareTokens` is the context, less what is kept for the answer: infinite if room can be made. */
export type Allowance = Readonly<Record<RunLimit | "spareTokens" | "reasoningTokens", number>>;

export interface RoundEnding {
  readonly stop: Stop;
  readonly output: Pick<RoundOutput, "call" | "isCallForClient" | "hasAnswered" | "reasoning">;
  /** The error to show the model, if its call is invalid. */
  readonly correction: CallReply | undefined;
  /** Why the runtime interrupted the round, if it did. */
  readonly interruption: ForcingCause | undefined;
  /** `tool_choice` requires this round to make a call. */
  readonly mustCall: boolean;
  /** This round was a forced answer, with tools disabled. */
  readonly wasAnswerForced: boolean;
  /** Forcing an answer would not help, for example because the prompt already began one. */
  readonly cannotForceAnswer: boolean;
}

const LIMITS_BY_CODE: ReadonlyMap<string, Limit> = new Map([
  ["context_length_exceeded", "context"],
  ["budget_exceeded", "budget"],
  ["rate_limit_exceeded", "rate"],
]);

const GO_ON: string = "The history has been shortened, to make room. Go on with the task.";

const finished = (end: RunEnd): Finished => ({ phase: "finished", end });
export const stopAtLimit = (limit: Limit): Finished => finished({ reason: "limit", limit });

/** A limit error counts as a limit only after a round has settled. Before that, the run has failed. */
export function afterError(error: unknown, isCancelled: boolean, hasBegun: boolean): Finished {
  if (isCancelled) return finished({ reason: "cancelled" });
  const problem = toProblem(error, "server_error");
  const limit = hasBegun ? LIMITS_BY_CODE.get(problem.code) : undefined;
  return limit === undefined ? finished({ reason: "failed", problem }) : stopAtLimit(limit);
}

/** The run's next state, after a round that was neither cancelled nor failed. */
export function afterRound(
  ending: RoundEnding,
  left: Allowance,
  repetition: RepetitionDetector,
): Generating | CallingTool | Finished {
  const end = findEnd(ending);
  if (end !== undefined) return finished(end);

  // Everything below needs another round. A tool is not run if the model could never read its result.
  const spent = (["outputTokens", "context", "rounds"] as const).find((limit) => left[limit] <= 0);
  if (spent !== undefined) return stopAtLimit(spent);

  const { interruption, correction } = ending;
  const { call, reasoning } = ending.output;
  const lastRoundCause = findLastRoundCause(left);
  if (interruption !== undefined && ending.mustCall)
    return { phase: "generating", followUp: { note: callNote(interruption), next: "call" }, cause: interruption };
  if (interruption === "repeated_reasoning")
    return planNextRound(undefined, lastRoundCause, repetition.noteReasoningLoop());
  if (interruption === "context_full" && left.spareTokens > 0)
    return planNextRound(undefined, lastRoundCause, undefined, GO_ON);
  if (interruption !== undefined) return forceAnswer(interruption);
  if (call === undefined) return { phase: "generating", followUp: { next: "answer" } };
  if (correction !== undefined) return planNextRound(correction, lastRoundCause, repetition.noteMistake());

  const refusal = left.toolCalls <= 0 ? "max_tool_calls" : left.spareTokens <= 0 ? "context_full" : undefined;
  if (refusal !== undefined) return forceAnswer(refusal, replyTo(call, "The call was not made."));
  return { phase: "callingTool", callee: call.callee as ServerCallee, call, reasoning, lastRoundCause };
}

/** The next round is a forced answer if `lastRoundCause` is set, or if the model repeats itself despite warnings. */
export function planNextRound(
  reply: CallReply | undefined,
  lastRoundCause: ForcingCause | undefined,
  verdict: RepeatVerdict | undefined,
  plainNote?: string,
): Generating {
  if (verdict?.action === "end") return forceAnswer(verdict.circle, reply);
  if (lastRoundCause !== undefined) return forceAnswer(lastRoundCause, reply);
  const note = verdict ? warningNote(verdict.circle) : plainNote;
  return { phase: "generating", followUp: { reply, note, next: "anything" }, cause: verdict?.circle };
}

const forceAnswer = (cause: ForcingCause, reply?: CallReply): Generating => ({
  phase: "generating",
  followUp: { reply, note: answerNote(cause), next: "answer" },
  cause,
});

/** Undefined if the run needs another round. */
function findEnd({ stop, output, wasAnswerForced, cannotForceAnswer }: RoundEnding): RunEnd | undefined {
  if (stop.by === "cut") return { reason: "limit", limit: "outputTokens" };
  if (stop.by === "budget") return { reason: "limit", limit: "budget" };
  if (stop.by === "filter") return { reason: "limit", limit: "filter" };
  if (stop.by === "sequence") return { reason: "answered", stopSequence: stop.sequence };
  if (stop.by === "interruption") return undefined;
  if (wasAnswerForced) return { reason: "answered" };
  if (output.call === undefined) return output.hasAnswered || cannotForceAnswer ? { reason: "answered" } : undefined;
  return output.isCallForClient && !output.call.isMalformed ? { reason: "clientTool" } : undefined;
}

/** Why the next round has to be the answer, if it does. */
function findLastRoundCause(left: Allowance): ForcingCause | undefined {
  if (left.spareTokens <= 0) return "context_full";
  if (left.rounds === 1) return "max_rounds";
  // Reasoning is normally interrupted at its budget. It overshoots if it came in one chunk or led to a required call.
  return left.reasoningTokens < 0 ? "reasoning_budget" : undefined;
}
