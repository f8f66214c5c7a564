import type { Middleware } from "koa";
import type { Logger } from "pino";
import { type Problem, problemOf, RuntimeError } from "../errors.ts";

/** The codes that are the client's doing, or passing. Any other is a 500. */
const STATUSES: Readonly<Record<string, number>> = {
  invalid_json: 400,
  invalid_value: 400,
  invalid_encrypted_content: 400,
  model_not_found: 400,
  previous_response_not_found: 400,
  context_length_exceeded: 400,
  not_found: 404,
  conflict: 409,
  body_too_large: 413,
  unavailable: 503,
};

const ANTHROPIC_TYPES: Readonly<Record<number, string>> = {
  404: "not_found_error",
  413: "request_too_large",
  500: "api_error",
  503: "overloaded_error",
};

export const statusOf = ({ code }: Pick<Problem, "code">): number => STATUSES[code] ?? 500;

export const notFound = (problem: string, param?: string): RuntimeError =>
  new RuntimeError({ code: "not_found", problem, param });

export interface OpenAiError {
  readonly error: { message: string; type: string; param: string | null; code: string };
}

export interface AnthropicError {
  readonly type: "error";
  readonly error: { type: string; message: string; param: string | null; code: string };
}

export const openAiError = ({ code, problem, param }: Problem): OpenAiError => ({
  error: {
    message: problem,
    type: statusOf({ code }) < 500 ? "invalid_request_error" : "server_error",
    param: param ?? null,
    code,
  },
});

export const anthropicError = ({ code, problem, param }: Problem): AnthropicError => ({
  type: "error",
  error: {
    type: ANTHROPIC_TYPES[statusOf({ code })] ?? "invalid_request_error",
    // Claude Code compacts the conversation when it reads these words.
    message: code === "context_length_exceeded" ? `prompt is too long. ${problem}` : problem,
    param: param ?? null,
    code,
  },
});

export const replyWithErrors =
  (log: Logger): Middleware =>
  async (context, next) => {
    try {
      await next();
    } catch (error) {
      const isKnown = error instanceof RuntimeError;
      const problem = problemOf(isKnown ? error : "The server failed; its log has the cause.", "server_error");
      if (statusOf(problem) === 500) log.error({ err: error }, "request failed");
      const isAnthropic = context.path.startsWith("/v1/messages") || context.get("anthropic-version") !== "";
      context.status = statusOf(problem);
      context.body = isAnthropic ? anthropicError(problem) : openAiError(problem);
    }
  };
