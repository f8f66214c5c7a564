import type { Encode } from "../agent/agent.ts";
import type { RunEnd, RunResult } from "../agent/events.ts";
import type { HarmonyContext, RunRequest } from "../agent/harmony-context.ts";
import { type Problem, RuntimeError } from "../errors.ts";
import type { Backend } from "./backend.ts";
import { usageOf } from "./usage.ts";

export interface RunLabel {
  /** The id that its client is given. */
  readonly id: string;
  readonly api: "responses" | "chat" | "completions" | "messages";
}

/** The runtime calls a prompt `input`. An error about it gets the name that the client knows it by. */
export const openRun = ({ agent }: Backend, request: RunRequest, promptParam: string): Promise<HarmonyContext> =>
  agent.open(request).catch((error: unknown) => {
    if (!(error instanceof RuntimeError) || error.param !== "input") throw error;
    throw new RuntimeError({ code: error.code, problem: error.message, param: promptParam });
  });

/** The run's usage is logged before any protocol sees its end. */
export function startRun<Frame>(
  { agent, card, log }: Backend,
  context: HarmonyContext,
  { id, api }: RunLabel,
  encode: Encode<Frame>,
  signals: readonly (AbortSignal | undefined)[],
): AsyncGenerator<Frame[]> {
  const settle = (result: RunResult): void => {
    const entry = {
      response: id,
      api,
      model: card.id,
      ...result.end,
      cache_rule: result.cacheRule,
      usage: usageOf(result),
    };
    log[result.end.reason === "failed" ? "error" : "info"](entry, "run settled");
  };
  const logged: Encode<Frame> = (event) => {
    if (event.type === "runEnd") settle(event.result);
    return encode(event);
  };
  return agent.start(
    context,
    logged,
    signals.filter((signal) => signal !== undefined),
  );
}

export const SHUTDOWN: Problem = { code: "unavailable", problem: "The runtime is shutting down." };

/** Why a run has no proper end to report. A client that is still there was cancelled only by a shutdown. */
export function troubleOf(end: RunEnd): Problem | undefined {
  if (end.reason === "cancelled") return SHUTDOWN;
  return end.reason === "failed" ? end.problem : undefined;
}
