/** Items of tools and features that other servers have. A history may hold them, from a turn that ran elsewhere. */
import { invalid } from "../../run/decode/fields.ts";
import { type History, leftOutType } from "../../run/decode/history.ts";
import type { ItemByType } from "../input.ts";

/** They tell the model nothing. The last two are Codex's own. */
const MEANINGLESS: ReadonlySet<unknown> = new Set(["reasoning_deadline", "ghost_snapshot", "other"]);

/** One that ends the input, and is no result, is what the client asks for now. A misspelt type is refused so. */
export function replayForeign(history: History, { given }: ItemByType<"foreign">, lastParam: string | undefined): void {
  const type = String(given.type);
  if (MEANINGLESS.has(type)) return;
  if (type === "current_time_reminder") history.instruct(`The time is now ${JSON.stringify(given.current_time)}.`);
  else if (lastParam === undefined || type.endsWith("_output")) history.instruct(leftOutType(type).text);
  else throw invalid(`${lastParam}.type`, `${JSON.stringify(type)} is not supported; end with a message or a result`);
}
