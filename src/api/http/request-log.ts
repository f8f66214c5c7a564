import type { Context, Middleware } from "koa";
import type { Logger } from "pino";
import type { Key } from "../../store/keys.ts";
import { newId } from "../run/ids.ts";

const USABLE_ID: RegExp = /^[\w.:=+/-]{1,128}$/;

/** Undefined on a server that has no keys. */
export const callerOf = (context: Context): Key | undefined => context.state.key;

/** Its lines carry the request's id. */
export const logOf = (context: Context): Logger => context.state.log;

/** Keeps the id that a load balancer or a client gave, and logs an error reply. A run logs its own end. */
export const withRequestId =
  (log: Logger): Middleware =>
  async (context, next) => {
    const given = context.get("x-request-id");
    const id = USABLE_ID.test(given) ? given : newId("req");
    // OpenAI's clients read the first, and Anthropic's the second.
    context.set({ "x-request-id": id, "request-id": id });
    context.state.log = log.child({ request_id: id });
    await next();
    const { method, path, status } = context;
    if (status < 400 || path.startsWith("/health")) return;
    // A message may quote what the client sent, and a log holds none of that.
    const code: string | undefined = context.state.errorCode;
    const refusal = { method, path: path.slice(0, 200), status, code, key: callerOf(context)?.name ?? null };
    logOf(context).info(refusal, "request refused");
  };
