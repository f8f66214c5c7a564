import type { Encode } from "../agent/agent.ts";
import type { Limit, RunEnd, RunResult } from "../agent/events.ts";
import type { ForcingCause } from "../agent/forced-answer.ts";
import type { HarmonyContext } from "../agent/harmony-context.ts";
import type { RunRequest } from "../agent/request.ts";
import { type Problem, RuntimeError } from "../errors.ts";
import type { Backend } from "./backend.ts";
import { type EncodeFiled, type Filing, storingFiles } from "./files/made.ts";
import { usageOf } from "./usage.ts";

export interface RunName {
  /** The id that its client is given. */
  readonly id: string;
  readonly api: "responses" | "chat" | "completions" | "messages";
}

const PROMPT_PARAMS: Readonly<Record<RunName["api"], string>> = {
  responses: "input",
  chat: "messages",
  completions: "prompt",
  messages: "messages",
};

/** The runtime calls a prompt `input`. An error about it gets the name that the client knows it by. */
export const openRun = (
  { agent, key }: Backend,
  request: RunRequest,
  name: RunName,
  hangUp: AbortSignal | undefined,
): Promise<HarmonyContext> =>
  agent.open(request, { ...name, key }, hangUp).catch((error: unknown) => {
    if (!(error instanceof RuntimeError) || error.param !== "input") throw error;
    throw new RuntimeError({ code: error.code, problem: error.message, param: PROMPT_PARAMS[name.api] });
  });

export interface StartedRun<Frame> {
  readonly frames: AsyncGenerator<Frame[]>;
  /** What `troubleOf` made of its end, once the frames have been read. */
  trouble(): Problem | undefined;
}

/** The run's usage is logged before any protocol sees its end, and a call's files are stored before it sees those. */
export function startRun<Frame>(
  backend: Backend,
  context: HarmonyContext,
  encode: EncodeFiled<Frame>,
  signals: readonly (AbortSignal | undefined)[],
  filing: Filing = {},
): StartedRun<Frame> {
  const { agent, card, log, metrics } = backend;
  const filed = storingFiles(backend, filing, encode);
  const { id, api, key } = context.label;
  const observe = metrics.observer(api);
  const settle = (result: RunResult): void => {
    const entry = {
      response: id,
      api,
      key,
      model: card.id,
      ...endFor("operator", result.end),
      cache_rule: result.cacheRule,
      usage: usageOf(result),
    };
    log[result.end.reason === "failed" ? "error" : "info"](entry, "run settled");
  };
  let trouble: Problem | undefined;
  const logged: Encode<Frame> = (event) => {
    observe(event);
    if (event.type !== "runEnd") return filed(event);
    settle(event.result);
    const end = endFor(backend.audience, event.result.end);
    trouble = troubleOf(end);
    return filed({ ...event, result: { ...event.result, end } });
  };
  const given = signals.filter((signal) => signal !== undefined);
  return { frames: agent.start(context, logged, given), trouble: () => trouble };
}

function endFor(audience: Backend["audience"], end: RunEnd): RunEnd {
  if (end.reason !== "failed") return end;
  const { forClients, ...problem } = end.problem;
  return { ...end, problem: forClients && audience === "client" ? { ...problem, problem: forClients } : problem };
}

const INCOMPLETE_REASONS: Readonly<Record<Limit, string>> = {
  outputTokens: "max_output_tokens",
  context: "context_length_exceeded",
  rounds: "max_rounds",
  toolCalls: "max_tool_calls",
  budget: "budget_exceeded",
  rate: "rate_limit_exceeded",
  filter: "content_filter",
};

/** Which limit cut an answer short, as the Responses API says it. The other APIs have no words of their own for most. */
export const incompleteOf = (end: RunEnd): { incomplete_details?: { reason: string } } =>
  end.reason === "limit" ? { incomplete_details: { reason: INCOMPLETE_REASONS[end.limit] } } : {};

/** The field that every API has for an answer that the runtime opened. */
export const answerForcedField = ({ answerForced }: RunEnd): { answer_forced?: ForcingCause } =>
  answerForced === undefined ? {} : { answer_forced: answerForced };

const SHUTDOWN: Problem = { code: "unavailable", problem: "The runtime is shutting down." };

/** Why a run has no proper end to report. A client that is still there was cancelled only by a shutdown. */
export function troubleOf(end: RunEnd): Problem | undefined {
  if (end.reason === "cancelled") return SHUTDOWN;
  return end.reason === "failed" ? end.problem : undefined;
}
