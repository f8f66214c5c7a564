/** A problem as OpenAI's and Anthropic's clients expect it. */
import { type Problem, RuntimeError } from "../../errors.ts";

/** HTTP statuses of client errors and temporary failures. Any other code is a 500. */
const STATUSES: Readonly<Record<string, number>> = {
  invalid_json: 400,
  invalid_value: 400,
  invalid_encrypted_content: 400,
  model_not_found: 400,
  previous_response_not_found: 400,
  context_length_exceeded: 400,
  conversation_too_large: 400,
  websocket_connection_limit_reached: 400,
  invalid_api_key: 401,
  forbidden: 403,
  not_found: 404,
  thread_not_found: 404,
  request_timeout: 408,
  conflict: 409,
  body_too_large: 413,
  tool_unavailable: 424,
  budget_exceeded: 429,
  storage_quota_exceeded: 429,
  rate_limit_exceeded: 429,
  queue_full: 429,
  cancelled: 499,
  unavailable: 503,
  ledger_unavailable: 503,
};

const ANTHROPIC_TYPES: Readonly<Record<number, string>> = {
  401: "authentication_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  500: "api_error",
  503: "overloaded_error",
};

const OPENAI_TYPES: Readonly<Record<string, string>> = {
  budget_exceeded: "insufficient_quota",
  storage_quota_exceeded: "insufficient_quota",
  rate_limit_exceeded: "rate_limit_error",
  queue_full: "rate_limit_error",
};

export const httpStatus = ({ code }: Pick<Problem, "code">): number => STATUSES[code] ?? 500;

export const notFound = (problem: string, param?: string): RuntimeError =>
  new RuntimeError({ code: "not_found", problem, param });

export interface OpenAiError {
  readonly error: { message: string; type: string; param: string | null; code: string };
}

export interface AnthropicError {
  readonly type: "error";
  readonly error: { type: string; message: string; param: string | null; code: string; details?: object };
}

export const openAiError = ({ code, problem, param }: Problem): OpenAiError => ({
  error: {
    // LiteLLM falls back to a larger model when it reads these words.
    message:
      code === "context_length_exceeded" ? `The prompt is longer than the model's context length. ${problem}` : problem,
    type: OPENAI_TYPES[code] ?? (httpStatus({ code }) < 500 ? "invalid_request_error" : "server_error"),
    param: param ?? null,
    code,
  },
});

export const anthropicError = ({ code, problem, param }: Problem): AnthropicError => ({
  type: "error",
  error: {
    type: ANTHROPIC_TYPES[httpStatus({ code })] ?? "invalid_request_error",
    // Claude Code compacts the conversation when it reads these words.
    message: code === "context_length_exceeded" ? `prompt is too long. ${problem}` : problem,
    param: param ?? null,
    code,
    // Anthropic's SDKs send a lost thread again by themselves, if they read this.
    ...(code === "thread_not_found" && { details: { error_code: code } }),
  },
});
