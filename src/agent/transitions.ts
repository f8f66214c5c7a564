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

/** A call that the runtime has to answer. `correction` is the error to show the model, if the call is invalid. */
export interface WaitingCall {
  readonly call: ModelCall;
  readonly correction: CallReply | undefined;
}

/** A generation's calls, while they are answered in turn. Only a chat upstream makes more than one. */
export interface CallQueue {
  readonly waiting: readonly WaitingCall[];
  readonly replies: readonly CallReply[];
  /** The length of the results in `replies`, which are not in the transcript yet. */
  readonly replyTokens: number;
  /** The client has calls of this generation to make, so the run ends after the others. */
  readonly hasHandedOver: boolean;
  /** What the model thought before the next call. */
  readonly reasoning: string;
  /** Why the next round must be the final answer, if it must. */
  readonly lastRoundCause: ForcingCause | undefined;
  readonly verdict: RepeatVerdict | undefined;
}

export interface CallingTool {
  readonly phase: "callingTool";
  readonly callee: ServerCallee;
  readonly call: ModelCall;
  /** The round's other calls. */
  readonly queue: CallQueue;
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
  readonly output: Pick<RoundOutput, "hasHandedOver" | "hasAnswered" | "reasoning">;
  readonly waiting: readonly WaitingCall[];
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
  const { interruption, waiting, mustCall } = ending;
  const { hasHandedOver, reasoning } = ending.output;
  const spent = (["outputTokens", "context", "rounds"] as const).find((limit) => left[limit] <= 0);
  if (spent !== undefined && !hasHandedOver) return stopAtLimit(spent);

  const lastRoundCause = findLastRoundCause(left);
  if (interruption !== undefined && mustCall)
    return { phase: "generating", followUp: { note: callNote(interruption), next: "call" }, cause: interruption };
  if (interruption === "repeated_reasoning") return planNextRound([], lastRoundCause, repetition.noteReasoningLoop());
  if (interruption === "context_full" && left.spareTokens > 0)
    return lastRoundCause
      ? forceAnswer(lastRoundCause)
      : { phase: "generating", followUp: { note: GO_ON, next: "anything" } };
  if (interruption !== undefined) return forceAnswer(interruption);
  if (waiting.length === 0) return { phase: "generating", followUp: { next: "answer" } };

  const corrections = waiting.flatMap(({ correction }) => correction ?? []);
  if (corrections.length === waiting.length && !hasHandedOver)
    return planNextRound(corrections, lastRoundCause, repetition.noteMistake(), mustCall ? "call" : "anything");
  const queue = { waiting, replies: [], replyTokens: 0, hasHandedOver, reasoning, lastRoundCause, verdict: undefined };
  return takeNextCall(queue, left);
}

/** Answers the calls that cannot be made, up to the first that can. After the last, the run goes on or ends. */
export function takeNextCall(
  queue: CallQueue,
  left: Pick<Allowance, "toolCalls" | "spareTokens">,
): Generating | CallingTool | Finished {
  const replies = [...queue.replies];
  const isFull = left.spareTokens <= queue.replyTokens;
  const refusal = left.toolCalls <= 0 ? "max_tool_calls" : isFull ? "context_full" : undefined;
  let { lastRoundCause } = queue;
  for (const [index, { call, correction }] of queue.waiting.entries()) {
    if (correction === undefined && refusal === undefined) {
      const rest = { ...queue, replies, waiting: queue.waiting.slice(index + 1) };
      return { phase: "callingTool", callee: call.callee as ServerCallee, call, queue: rest };
    }
    if (correction === undefined) lastRoundCause = refusal;
    replies.push(correction ?? replyTo(call, "The call was not made."));
  }
  if (queue.hasHandedOver) return finished({ reason: "clientTool" });
  return planNextRound(replies, lastRoundCause, queue.verdict);
}

/** The next round is a forced answer if `lastRoundCause` is set, or if the model repeats itself despite warnings. */
function planNextRound(
  replies: readonly CallReply[],
  lastRoundCause: ForcingCause | undefined,
  verdict: RepeatVerdict | undefined,
  next: "anything" | "call" = "anything",
): Generating {
  if (verdict?.action === "end") return forceAnswer(verdict.circle, replies);
  if (lastRoundCause !== undefined) return forceAnswer(lastRoundCause, replies);
  const note = verdict && warningNote(verdict.circle);
  return { phase: "generating", followUp: { ...toReplyFields(replies), note, next }, cause: verdict?.circle };
}

const toReplyFields = (replies: readonly CallReply[]): Pick<FollowUp, "reply" | "earlierReplies"> => ({
  reply: replies.at(-1),
  earlierReplies: replies.slice(0, -1).map(({ text }) => text),
});

const forceAnswer = (cause: ForcingCause, replies: readonly CallReply[] = []): Generating => ({
  phase: "generating",
  followUp: { ...toReplyFields(replies), note: answerNote(cause), next: "answer" },
  cause,
});

/** Undefined if the run needs another round, or has calls to make. */
function findEnd({ stop, output, waiting, wasAnswerForced, cannotForceAnswer }: RoundEnding): RunEnd | undefined {
  if (stop.by === "cut") return { reason: "limit", limit: "outputTokens" };
  if (stop.by === "budget") return { reason: "limit", limit: "budget" };
  if (stop.by === "filter") return { reason: "limit", limit: "filter" };
  if (stop.by === "sequence") return { reason: "answered", stopSequence: stop.sequence };
  if (stop.by === "interruption") return undefined;
  if (wasAnswerForced) return { reason: "answered" };
  if (waiting.length > 0) return undefined;
  if (output.hasHandedOver) return { reason: "clientTool" };
  return output.hasAnswered || cannotForceAnswer ? { reason: "answered" } : undefined;
}

/** Why the next round has to be the answer, if it does. */
function findLastRoundCause(left: Allowance): ForcingCause | undefined {
  if (left.spareTokens <= 0) return "context_full";
  if (left.rounds === 1) return "max_rounds";
  // Reasoning is normally interrupted at its budget. It overshoots if it came in one chunk or led to a required call.
  return left.reasoningTokens < 0 ? "reasoning_budget" : undefined;
}
