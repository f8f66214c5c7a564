import type { Middleware } from "koa";
import type { Logger } from "pino";
import { RuntimeError } from "../errors.ts";

/** The codes that are the client's doing, or passing. Any other is a 500. */
const STATUSES: Readonly<Record<string, number>> = {
  invalid_json: 400,
  invalid_value: 400,
  model_not_found: 400,
  context_length_exceeded: 400,
  not_found: 404,
  body_too_large: 413,
  unavailable: 503,
};

export const errorBody = (status: number, code: string, message: string, param?: string): object => ({
  error: { message, type: status < 500 ? "invalid_request_error" : "server_error", param: param ?? null, code },
});

export const replyWithErrors =
  (log: Logger): Middleware =>
  async (context, next) => {
    try {
      await next();
    } catch (error) {
      const isKnown = error instanceof RuntimeError;
      if (!isKnown) log.error({ err: error }, "request failed");
      const { code, message, param } = isKnown
        ? error
        : new RuntimeError({ code: "server_error", problem: "The server failed; its log has the cause." });
      context.status = STATUSES[code] ?? 500;
      context.body = errorBody(context.status, code, message, param);
    }
  };
