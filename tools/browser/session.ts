import type { Call, SessionOptions, Source, ToolResult, ToolSession, Visit } from "../tool.ts";
import { runAbortable } from "../until.ts";
import { BLANK_VISITS, type BrowserRequest, parseRequest } from "./arguments.ts";
import { type Cursor, Cursors } from "./cursors.ts";
import { describeError } from "./failures.ts";
import { findPage } from "./pages/find.ts";
import {
  type CountTokens,
  type Document,
  display,
  documentPage,
  type Link,
  type Page,
  type Viewport,
} from "./pages/page.ts";
import { type Results, resultsPage } from "./pages/results.ts";
import { oneLine } from "./pages/text.ts";
import * as strings from "./strings.ts";

/** Search and page loading, limited to the domains that one session may see. */
export interface PageSource {
  search(query: string, signal: AbortSignal): Promise<Results>;
  load(url: string, signal: AbortSignal): Promise<Document>;
}

/** A call under way. Its visit is filled in as it becomes known, so that a failure has it too. */
interface Attempt {
  readonly signal: AbortSignal;
  visit: Visit;
}

const LEAD_LINES: number = 4;
const TOP: Viewport = { firstLine: 0 };
const OVER_QUOTA = {
  searches: "[ERROR] No more searches are allowed. Answer with what you have found.",
  fetches: "[ERROR] No more pages may be read. Answer with what you have found.",
} as const;

export class BrowserSession implements ToolSession {
  readonly #source: PageSource;
  readonly #countTokens: CountTokens;
  readonly #cursors: Cursors;
  readonly #closed: AbortController = new AbortController();
  readonly #callsLeft: Record<"searches" | "fetches", number>;

  constructor(library: PageSource, countTokens: CountTokens, options: SessionOptions = {}) {
    const { earlierVisits = [], maxSearches = Infinity, maxFetches = Infinity } = options;
    this.#callsLeft = { searches: maxSearches, fetches: maxFetches };
    this.#source = library;
    this.#countTokens = countTokens;
    this.#cursors = new Cursors(earlierVisits);
  }

  async call(call: Call, signal: AbortSignal): Promise<ToolResult> {
    signal.throwIfAborted();
    const quota = call.name === "search" ? "searches" : "fetches";
    this.#callsLeft[quota] -= 1;
    if (this.#callsLeft[quota] < 0) return { output: OVER_QUOTA[quota], failed: true, isOverLimit: true };
    const visit = BLANK_VISITS.get(call.name);
    if (visit === undefined) return { output: strings.unknownFunction(oneLine(call.name ?? "")), failed: true };
    const request = parseRequest(call);
    if (request === undefined) return { output: strings.INVALID_ARGUMENTS, failed: true, visit };
    let attempt: Attempt = { signal, visit };
    try {
      return await runAbortable([signal, this.#closed.signal], async (stop) => {
        attempt = { signal: stop, visit };
        const [page, view] = await this.#navigate(request, attempt);
        const output = await display(page, this.#cursors.next, view, this.#countTokens);
        this.#cursors.add(page);
        return { output, failed: false, visit: page.visit, sources: page.sources };
      });
    } catch (error) {
      signal.throwIfAborted();
      return { output: describeError(error), failed: true, visit: attempt.visit };
    }
  }

  sourceOf(cursor: number, firstLine: number, lastLine: number): Source | undefined {
    return this.#cursors.sourceOf(cursor, firstLine, lastLine);
  }

  async close(): Promise<void> {
    this.#closed.abort(new Error("The browser is closed."));
  }

  async #navigate(request: BrowserRequest, attempt: Attempt): Promise<[Page, Viewport]> {
    if (request.name === "open") return this.#open(request, attempt);
    if (request.name === "search") {
      attempt.visit = { type: "search", query: request.query };
      return [await this.#search(request.query, attempt.signal), TOP];
    }
    const { pattern } = request;
    attempt.visit = { type: "find_in_page", url: "", pattern };
    const cursor = this.#cursors.at(request.cursor);
    if (cursor.visit.type !== "search") attempt.visit = { ...attempt.visit, url: cursor.visit.url };
    if (cursor.visit.type === "find_in_page") throw new Error(strings.FIND_IN_FIND);
    return [await findPage(await this.#pageAt(cursor, attempt.signal), pattern), TOP];
  }

  async #open(request: Extract<BrowserRequest, { name: "open" }>, attempt: Attempt): Promise<[Page, Viewport]> {
    const { cursor, loc = -1, num_lines: lineCount = -1 } = request;
    const id = request.id ?? request.url ?? -1;
    const link: Link = typeof id === "string" ? { url: id } : await this.#follow(cursor, id, attempt.signal);
    attempt.visit = "page" in link ? link.page.visit : { type: "open_page", url: link.url };
    const page = "page" in link ? link.page : await this.#load(link.url, typeof id === "string", attempt.signal);
    // A document may have become shorter since the link to its line was made.
    const line = Math.min(link.line ?? 0, page.lines.length - 1);
    const firstLine = loc >= 0 ? loc : line - (line > LEAD_LINES ? LEAD_LINES : 0);
    return [page, { firstLine, lineCount: lineCount > 0 ? lineCount : undefined }];
  }

  async #follow(cursor: number | undefined, id: number, signal: AbortSignal): Promise<Link> {
    const page = await this.#pageAt(this.#cursors.at(cursor), signal);
    const link = id < 0 ? { page } : page.link(id);
    if (link === undefined) throw new Error(strings.invalidLink(id));
    return link;
  }

  async #pageAt(cursor: Cursor, signal: AbortSignal): Promise<Page> {
    const { visit } = cursor;
    if (cursor.page !== undefined) return cursor.page;
    if (visit.type === "search") cursor.page = await this.#search(visit.query, signal);
    else if (visit.type === "open_page") cursor.page = await this.#load(visit.url, false, signal);
    else {
      const search = visit.url === "" ? this.#cursors.searchBefore(cursor) : undefined;
      const searched = await (search ? this.#pageAt(search, signal) : this.#load(visit.url, false, signal));
      cursor.page = await findPage(searched, visit.pattern);
    }
    return cursor.page;
  }

  async #search(query: string, signal: AbortSignal): Promise<Page> {
    try {
      return resultsPage(query, await this.#source.search(query, signal));
    } catch (error) {
      throw new Error(strings.searchFailed(oneLine(query), oneLine(describeError(error))));
    }
  }

  async #load(url: string, isAfresh: boolean, signal: AbortSignal): Promise<Page> {
    try {
      const document = (isAfresh ? undefined : this.#cursors.recall(url)) ?? (await this.#source.load(url, signal));
      this.#cursors.remember(url, document);
      return documentPage(document);
    } catch (error) {
      throw new Error(strings.fetchFailed(oneLine(url), oneLine(describeError(error))));
    }
  }
}
