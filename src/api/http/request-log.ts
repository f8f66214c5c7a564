import type { Context, Middleware } from "koa";
import type { Logger } from "pino";
import type { Key } from "../../store/keys.ts";
import { newId } from "../run/ids.ts";

const USABLE_ID: RegExp = /^[\w.:=+/-]{1,128}$/;

/** Undefined on a server that has no keys. */
export const callerKey = (context: Context): Key | undefined => context.state.key;

/** A logger that adds the request's id to each line. */
export const requestLog = (context: Context): Logger => context.state.log;

/** Keeps a valid incoming request id, or makes one, and logs error replies. Runs log their own outcome. */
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
    // Only the code is logged, since an error message may quote the client's content.
    const code: string | undefined = context.state.errorCode;
    const refusal = { method, path: path.slice(0, 200), status, code, key: callerKey(context)?.name ?? null };
    requestLog(context).info(refusal, "request refused");
  };
