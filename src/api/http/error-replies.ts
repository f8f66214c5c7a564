import type { Context, Middleware } from "koa";
import type { Logger } from "pino";
import { type Problem, RuntimeError, toProblem } from "../../errors.ts";
import { anthropicError, httpStatus, openAiError } from "../run/wire-errors.ts";

export function setStatus(context: Context, problem: Problem): void {
  context.status = httpStatus(problem);
  context.state.errorCode = problem.code;
  if (context.status === 401) context.set("www-authenticate", "Bearer");
  if (problem.retryAfterSeconds !== undefined) context.set("retry-after", String(problem.retryAfterSeconds));
}

/** Logs a failure of the server's own. A bug's message is not shown, since it may hold anything. */
export function toClientProblem(error: unknown, log: Logger): Problem {
  const isKnown = error instanceof RuntimeError;
  const problem = toProblem(isKnown ? error : "The server failed; its log has the cause.", "server_error");
  if (httpStatus(problem) === 500 || problem.code === "ledger_unavailable") log.error({ err: error }, "request failed");
  return problem;
}

export const replyWithErrors =
  (log: Logger): Middleware =>
  async (context, next) => {
    try {
      await next();
    } catch (error) {
      const problem = toClientProblem(error, log);
      const isAnthropic = context.path.startsWith("/v1/messages") || context.get("anthropic-version") !== "";
      setStatus(context, problem);
      // The official clients would otherwise retry twice.
      if (context.status === 429 && problem.retryAfterSeconds === undefined) context.set("x-should-retry", "false");
      context.body = isAnthropic ? anthropicError(problem) : openAiError(problem);
    }
  };
