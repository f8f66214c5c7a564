import { EngineFailure } from "../engine/remote/failures.ts";
import { problemOf } from "../errors.ts";
import {
  calleesOf,
  type FollowUp,
  needsApproval,
  recipientOf,
  type ServerCallee,
  type Toolbox,
} from "../model/conversation.ts";
import type { Stop } from "../model/transcript.ts";
import type { Limit, RunEnd, RunLimit } from "./events.ts";
import type { ApprovedCall } from "./request.ts";
import type { Call } from "./round-output.ts";

export type State =
  | { readonly phase: "generating"; readonly followUp?: FollowUp }
  | { readonly phase: "callingTool"; readonly callee: ServerCallee; readonly call: Call }
  | ({ readonly phase: "callingApproved" } & ApprovedCall)
  | { readonly phase: "finished"; readonly end: RunEnd };

/** What a run may still spend. */
export type Allowance = Readonly<Record<RunLimit, number>>;

export interface RoundEnding {
  readonly stop: Stop;
  readonly call: Call | undefined;
  readonly hasAnswered: boolean;
  /** The round began with its answer already opened. */
  readonly wasAskedToAnswer: boolean;
  /** The key's budget allowed it fewer tokens than the run did. */
  readonly wasRationed: boolean;
}

const LIMITS_BY_CODE: ReadonlyMap<string, Limit> = new Map([
  ["context_length_exceeded", "context"],
  ["budget_exceeded", "budget"],
  ["rate_limit_exceeded", "rate"],
]);

const finished = (end: RunEnd): State => ({ phase: "finished", end });
export const limited = (limit: Limit): State => finished({ reason: "limit", limit });

/** A run that a remote engine refuses outright has not reached a limit: it has failed. */
export function afterError(error: unknown, isCancelled: boolean, hasBegun: boolean): State {
  if (isCancelled) return finished({ reason: "cancelled" });
  const problem = {
    ...problemOf(error, "server_error"),
    ...(error instanceof EngineFailure && { forClients: error.forClients }),
  };
  const limit = hasBegun ? LIMITS_BY_CODE.get(problem.code) : undefined;
  return limit === undefined ? finished({ reason: "failed", problem }) : limited(limit);
}

/** Where a run goes after a round that was neither cancelled nor failed. */
export function afterRound(ending: RoundEnding, left: Allowance, toolbox: Toolbox): State {
  const { call, stop } = ending;
  if (stop.by === "cut") return limited(ending.wasRationed ? "budget" : "outputTokens");
  if (stop.by === "filter") return limited("filter");
  if (stop.by === "sequence") return finished({ reason: "answered", stopSequence: stop.sequence });
  const isForClient = call?.callee && (call.callee.kind !== "builtin" || needsApproval(call.callee));
  if (isForClient && !call.isMalformed) return finished({ reason: "clientTool" });
  if (call === undefined && (ending.hasAnswered || ending.wasAskedToAnswer)) return finished({ reason: "answered" });

  // All else needs one more round, and a tool is not run for a result that could never be read.
  const spent = (["outputTokens", "context", "rounds"] as const).find((limit) => left[limit] <= 0);
  if (spent !== undefined) return limited(spent);
  if (call === undefined) return { phase: "generating", followUp: { kind: "answerNow" } };
  if (call.callee === undefined) return { phase: "generating", followUp: noSuchTool(call, toolbox) };
  if (call.callee.kind !== "builtin" || call.isMalformed) return { phase: "generating", followUp: notAnObject(call) };
  return left.toolCalls <= 0 ? limited("toolCalls") : { phase: "callingTool", callee: call.callee, call };
}

const notAnObject = ({ recipient, channel }: Call): FollowUp => ({
  kind: "reply",
  author: recipient,
  channel,
  text: "Error: the arguments are not a valid JSON object. Call the tool again, with valid JSON.",
});

function noSuchTool({ recipient, channel }: Call, toolbox: Toolbox): FollowUp {
  const names = calleesOf(toolbox).map(recipientOf);
  const advice = names.length === 0 ? "No tools are available" : `Call one of: ${names.join(", ")}`;
  // A reply is authored by the tool's name, which must not be taken for a role.
  const author = /^(?:assistant|system|developer|user|)$/.test(recipient) ? "functions.error" : recipient;
  const text = `Error: the call${recipient && ` to "${recipient}"`} names no tool. ${advice}; otherwise answer the user.`;
  return { kind: "reply", author, channel, text };
}
