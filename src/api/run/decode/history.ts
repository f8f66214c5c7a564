import { type Channel, isJsonObject, type Json, type JsonObject } from "../../../../harmony/message.ts";
import type { EarlierVisit, Visit } from "../../../../tools/tool.ts";
import type { Callee, Conversation, Turn } from "../../../model/conversation.ts";
import { parseJson } from "../../../parse-json.ts";
import { invalid } from "./fields.ts";

const MAX_TYPE_LENGTH: number = 64;

export interface TextPart {
  readonly text: string;
  /** True for a document or an attachment note, which gets its own paragraph. */
  readonly isApart?: boolean;
}

/** Joins the parts of one message, in the same way for every API. */
export const joinParts = (parts: readonly TextPart[]): string =>
  parts
    .filter(({ text }) => text !== "")
    .map(({ text, isApart }, at, all) => (at > 0 && (isApart || all[at - 1]?.isApart) ? `\n\n${text}` : text))
    .join("");

/**
 * The note that stands for what the model cannot read, such as "An image". Clients send their whole history with every
 * request, so refusing one part of it would end the session for good.
 */
export const leftOut = (what: string): TextPart => ({
  text: `[${what} was left out here, because you cannot read it.]`,
  isApart: true,
});

/** For a part or an item of a type that this server does not know. */
export const leftOutType = (type: string): TextPart =>
  leftOut(`Content of type ${JSON.stringify(type.slice(0, MAX_TYPE_LENGTH))}`);

/** A past browser call. Which fields are present depends on the API. */
interface BrowserCall {
  readonly visit: Visit;
  readonly wasShown: boolean;
  readonly input?: string | null;
  readonly output?: string | null;
  /** The URLs of a search's results. */
  readonly urls?: readonly string[] | null;
}

/** Collects a request's messages as turns. All APIs use it, so the same history gives the same prompt in each. */
export class History {
  /** What the browser has shown, in the order of its cursors. */
  readonly visits: EarlierVisit[] = [];
  readonly #instructions: string[] = [];
  /** A call and its results make one group. The format has no call ids, so only their order can pair them. */
  readonly #groups: Turn[][] = [];
  /** Some servers give parallel calls one id. Their results are then taken in order. */
  readonly #calls: Map<string, { readonly callee: Callee; readonly group: Turn[] }[]> = new Map();

  /** Leading system messages become the instructions. Later ones stay in place, to keep the prompt cache valid. */
  instruct(text: string | null | undefined): void {
    if (!text) return;
    if (this.#groups.length === 0) this.#instructions.push(text);
    else this.#groups.push([{ kind: "developer", text }]);
  }

  /** Begins the history with one that was compacted. */
  addCompacted({ instructions = [], turns }: { instructions?: readonly string[]; turns: readonly Turn[] }): void {
    for (const text of instructions) this.instruct(text);
    for (const turn of turns) this.#groups.push([turn]);
  }

  user(text: string): void {
    this.#groups.push([{ kind: "user", text }]);
  }

  assistant(channel: Channel, text: string | null | undefined): void {
    if (text) this.#groups.push([{ kind: "assistant", channel, text }]);
  }

  call(id: string, callee: Callee, text: string): void {
    const group: Turn[] = [{ kind: "call", callee, text }];
    const namesakes = this.#calls.get(id) ?? [];
    const last = namesakes.at(-1)?.group;
    if (last?.length === 1 && last === this.#groups.at(-1)) namesakes.push({ callee, group });
    else this.#calls.set(id, [{ callee, group }]);
    this.#groups.push(group);
  }

  builtinCall(callee: Callee, input: string, output: string): void {
    this.#groups.push([
      { kind: "call", callee, text: input },
      { kind: "result", callee, text: output },
    ]);
  }

  /** Most clients send back only what was visited, without the call's arguments or the page's text. */
  browserCall({ visit, wasShown, input, output, urls }: BrowserCall): void {
    const asked =
      visit.type === "search"
        ? { query: visit.query }
        : visit.type === "open_page"
          ? { id: visit.url }
          : { pattern: visit.pattern };
    const written = input || JSON.stringify(asked);
    const given = parseCallInput(written);
    // A page shown without a query or pattern in the arguments came from scrolling with `open`.
    const wasOpened = wasShown && !Object.keys(asked).some((key) => key in given);
    const name = wasOpened ? "open" : BROWSER_FUNCTIONS[visit.type];
    const cursor = this.visits.length;
    const reminder = wasShown
      ? `[${cursor}] The text is not kept here. Open cursor ${cursor} to read it again.`
      : "The call failed.";
    if (wasShown) {
      const { shown, ...came } = resolveVisit(visit, given, this.visits);
      const found = urls ?? shown?.urls;
      this.visits.push(came.type === "search" && output && found ? { ...came, shown: { output, urls: found } } : came);
    }
    this.builtinCall({ kind: "builtin", namespace: "browser", name }, written, output ?? reminder);
  }

  hasCall(id: string): boolean {
    return this.#calls.has(id);
  }

  result(id: string, text: string, param: string): void {
    const calls = this.#calls.get(id) ?? [];
    const call = calls.length > 1 ? calls.shift() : calls[0];
    if (call === undefined) throw invalid(param, `no earlier call has the id ${JSON.stringify(id)}`);
    call.group.push({ kind: "result", callee: call.callee, text });
  }

  get gathered(): Pick<Conversation, "instructions" | "turns"> {
    return { instructions: this.#instructions.join("\n\n") || undefined, turns: this.#groups.flat() };
  }
}

// Reconstructs what a past browser call showed, from the fields that an API sends back.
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
function resolveVisit(visit: Visit, { id, url, cursor }: JsonObject, earlier: readonly EarlierVisit[]): EarlierVisit {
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
