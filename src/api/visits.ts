/** What a call of the browser showed, worked out from as much of it as an API carries. */
import { isJsonObject, type JsonObject } from "../../harmony/message.ts";
import type { Visit } from "../../tools/tool.ts";
import { parseJson } from "../parse-json.ts";

export const BROWSER_FUNCTIONS = { search: "search", open_page: "open", find_in_page: "find" } as const;

export function argumentsOf(input: string): JsonObject {
  const given = parseJson(input);
  return isJsonObject(given) ? given : {};
}

/** Of a call of the browser's function `name`, given the address that it came to, if it was made. */
export function visitOf(name: string | undefined, input: string, url?: string | null): Visit {
  const given = argumentsOf(input);
  const argument = (key: string): string => String(given[key] ?? "");
  if (name === "search") return { type: "search", query: argument("query") };
  if (name === "find") return { type: "find_in_page", url: url ?? "", pattern: argument("pattern") };
  return { type: "open_page", url: url ?? (URL.canParse(argument("id")) ? argument("id") : "") };
}

/** `open` also scrolls the results of `search` and `find`, which an address alone does not tell from a document. */
export function shownBy(visit: Visit, { id, url, cursor }: JsonObject, earlier: readonly Visit[]): Visit {
  if (visit.type !== "open_page") return visit;
  const index = Number(cursor ?? -1);
  const upToCursor = index >= 0 ? earlier.slice(0, index + 1) : earlier;
  const from = upToCursor.at(-1);
  const scrolls = Number(id ?? url ?? -1) === -1;
  if (scrolls && from?.type === "find_in_page" && from.url === visit.url) return from;
  return (visit.url === "" && upToCursor.findLast(({ type }) => type === "search")) || visit;
}
