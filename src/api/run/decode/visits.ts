/** Reconstructs what a past browser call showed, from the fields that an API sends back. */
import { isJsonObject, type Json, type JsonObject } from "../../../../harmony/message.ts";
import type { EarlierVisit, Visit } from "../../../../tools/tool.ts";
import { parseJson } from "../../../parse-json.ts";

/** How far back to look for the search whose results were scrolled. */
const MAX_CURSORS_BACK: number = 1000;

export const BROWSER_FUNCTIONS = { search: "search", open_page: "open", find_in_page: "find" } as const;

/** Stringifies a client's argument. `String` throws on an object with a `toString` key. */
export const argumentText = (value: Json | undefined): string =>
  typeof value === "object" && value !== null ? JSON.stringify(value) : String(value ?? "");

export function parseCallInput(input: string): JsonObject {
  const given = parseJson(input);
  return isJsonObject(given) ? given : {};
}

/** `name` is the browser function that was called, and `url` the address that it reached, if it ran. */
export function parseVisit(name: string | undefined, input: string, url?: string | null): Visit {
  const given = parseCallInput(input);
  const argument = (key: string): string => argumentText(given[key]);
  if (name === "search") return { type: "search", query: argument("query") };
  if (name === "find") return { type: "find_in_page", url: url ?? "", pattern: argument("pattern") };
  return { type: "open_page", url: url ?? (URL.canParse(argument("id")) ? argument("id") : "") };
}

/** `open` also scrolls the results of `search` and `find`, so the URL alone does not say what was shown. */
export function resolveVisit(
  visit: Visit,
  { id, url, cursor }: JsonObject,
  earlier: readonly EarlierVisit[],
): EarlierVisit {
  if (visit.type !== "open_page") return visit;
  const index = Math.floor(Number(argumentText(cursor ?? -1)));
  const last = Math.min(index >= 0 ? index : Infinity, earlier.length - 1);
  const from = earlier[last];
  const scrolls = Number(argumentText(id ?? url ?? -1)) === -1;
  if (scrolls && from?.type === "find_in_page" && from.url === visit.url) return from;
  if (visit.url !== "") return visit;
  for (let at = last; at >= 0 && at > last - MAX_CURSORS_BACK; at -= 1)
    if (earlier[at]?.type === "search") return earlier[at] as EarlierVisit;
  return visit;
}
