import type { Channel } from "../../../../harmony/message.ts";
import type { EarlierVisit, Visit } from "../../../../tools/tool.ts";
import type { Callee, Conversation, Turn } from "../../../model/conversation.ts";
import { invalid } from "./fields.ts";
import { BROWSER_FUNCTIONS, parseCallInput, resolveVisit } from "./visits.ts";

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
