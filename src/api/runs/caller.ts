/** Whose usage a caller may see. An admin sees every key's, and so does anyone on a server that has no keys. */
import type { Context } from "koa";
import { RuntimeError } from "../../errors.ts";
import { NO_KEY } from "../../store/keys.ts";
import { callerKey } from "../http/request-log.ts";

export const isAdmin = (context: Context): boolean => callerKey(context)?.admin !== false;

/** The key that a request is narrowed to: undefined for all, and null for the rounds without one. */
export function chooseKey(context: Context, asked: string | undefined): string | null | undefined {
  if (isAdmin(context)) return asked === NO_KEY ? null : asked;
  const own = callerKey(context)?.name;
  if (asked === undefined || asked === own) return own;
  throw new RuntimeError({ code: "forbidden", param: "key", problem: "Another key's usage needs an admin key." });
}
