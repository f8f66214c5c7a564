import { z } from "zod";
import { errorMessage, type Problem, RuntimeError } from "../../errors.ts";
import { parseJson } from "../../parse-json.ts";

const MAX_QUOTED_CHARACTERS: number = 500;
const TOO_LONG: RegExp = /context[ _](?:length|size|window)|maximum model length|prompt is too long|KV memory budget/i;

const ERROR_MESSAGE = z.union([
  z.object({ error: z.object({ message: z.string() }) }).transform(({ error }) => error.message),
  z.object({ error: z.string() }).transform(({ error }) => error),
  z.object({ message: z.string() }).transform(({ message }) => message),
  z.object({ detail: z.string() }).transform(({ detail }) => detail),
]);

/** Finds the message in an error response's body. Servers put it in different fields. */
export function readErrorMessage(body: string): string {
  const said = errorMessage(ERROR_MESSAGE.safeParse(parseJson(body)).data ?? body).slice(0, MAX_QUOTED_CHARACTERS);
  return /[.!?]$/.test(said) ? said : `${said || "(no message)"}.`;
}

/** Its message may hold the engine's address, so it is for the operator. Clients get `forClients`. */
export class EngineFailure extends RuntimeError {
  declare readonly forClients: string;

  constructor(problem: Problem, forClients: string) {
    super({ ...problem, forClients });
  }
}

/** A failure that a retry, or another replica, may avoid. */
export const retryableError = (problem: string, retryAfterSeconds?: number): RuntimeError =>
  new RuntimeError({ code: "unavailable", problem, retryAfterSeconds });

export const isRetryable = ({ code }: RuntimeError): boolean =>
  code === "unavailable" || code === "rate_limit_exceeded";

/** The header holds either seconds or a date. */
export function parseRetryAfter(header: string | undefined, nowMs: number): number | undefined {
  const seconds = /^\d+(?:\.\d+)?$/.test(header ?? "") ? Number(header) : (Date.parse(header ?? "") - nowMs) / 1000;
  return Number.isNaN(seconds) ? undefined : Math.max(0, Math.ceil(seconds));
}

/** `status` is undefined if the server never responded. */
export type HttpFailure = RuntimeError & {
  readonly status?: number;
  /** The error as the server sent it, without the key. */
  readonly body?: string;
  readonly wasNeverSent?: boolean;
  /** The server took the call, and did not respond in time. */
  readonly wasSilent?: boolean;
};

/** Maps an engine's HTTP status to the error for our client. Also used for a mid-stream error that has a status. */
export const httpFailure = (url: string, status: number, body: string, retryAfterSeconds?: number): HttpFailure =>
  Object.assign(statusToError(url, status, body, retryAfterSeconds), { status, body });

function statusToError(url: string, status: number, body: string, retryAfterSeconds?: number): RuntimeError {
  // The body is left out: it may quote a part of the key, which redaction would miss.
  if (status === 401 || status === 403) {
    const problem = `The engine at ${url} refused the runtime's key (HTTP ${status}).`;
    return new RuntimeError({ code: "engine_key_refused", problem, remedy: "Set RUNTIME_ENGINE_KEY to its key." });
  }
  const problem = `The engine at ${url} answered HTTP ${status}: ${readErrorMessage(body)}`;
  if (status === 429) return new RuntimeError({ code: "rate_limit_exceeded", problem, retryAfterSeconds });
  if (status === 408 || (status >= 500 && status !== 501)) return retryableError(problem, retryAfterSeconds);
  if (status === 400 || status === 413 || status === 422)
    return new RuntimeError({ code: TOO_LONG.test(body) ? "context_length_exceeded" : "invalid_value", problem });
  const remedy = "Check --engine, --engine-url and --engine-model.";
  return new RuntimeError({ code: status === 404 ? "engine_not_found" : "engine_failed", problem, remedy });
}
