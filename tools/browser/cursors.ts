import type { EarlierVisit, Source } from "../tool.ts";
import { type Document, defaultTitle, type Page } from "./pages/page.ts";
import { citeShown } from "./pages/results.ts";
import { readableUrl } from "./pages/text.ts";
import { invalidCursor, NO_PAGES } from "./strings.ts";

/** One page that was shown. `page` is absent if an earlier request showed it, or it was dropped to save memory. */
export interface Cursor {
  readonly visit: EarlierVisit;
  page?: Page | undefined;
  title?: string | undefined;
}

const MAX_KEPT_LINES: number = 200_000;

/** Everything that a session has shown, in order. */
export class Cursors {
  readonly #all: Cursor[];
  /** By the URL that was asked for as well as the one that answered, least recently used first. */
  readonly #documents: Map<string, Document> = new Map();

  constructor(earlier: readonly EarlierVisit[]) {
    this.#all = earlier.map((visit) => ({ visit }));
  }

  get next(): number {
    return this.#all.length;
  }

  at(index: number = -1): Cursor {
    const cursor = this.#all.at(index);
    if (cursor === undefined) throw new Error(this.next === 0 ? NO_PAGES : invalidCursor(index, this.next - 1));
    return cursor;
  }

  searchBefore(cursor: Cursor): Cursor | undefined {
    return this.#all.slice(0, this.#all.indexOf(cursor)).findLast(({ visit }) => visit.type === "search");
  }

  add(page: Page): void {
    this.#all.push({ visit: page.visit, page, title: page.document?.title });
  }

  recall(url: string): Document | undefined {
    return this.#documents.get(url);
  }

  remember(url: string, document: Document): void {
    for (const key of [url, document.url]) {
      this.#documents.delete(key);
      this.#documents.set(key, document);
    }
    const kept = new Set<Document>();
    let lines = 0;
    const shown = this.#all.flatMap(({ page }) => page?.document ?? []);
    for (const candidate of new Set([...shown, ...this.#documents.values()].reverse())) {
      lines += candidate.lines.length;
      if (lines <= MAX_KEPT_LINES) kept.add(candidate);
    }
    for (const [key, candidate] of this.#documents) if (!kept.has(candidate)) this.#documents.delete(key);
    for (const cursor of this.#all)
      if (cursor.page?.document && !kept.has(cursor.page.document)) cursor.page = undefined;
  }

  sourceOf(index: number, firstLine: number, lastLine: number): Source | undefined {
    const cursor = this.#all[index];
    if (cursor === undefined) return undefined;
    const { visit, page, title } = cursor;
    const [first, last] = [Math.min(firstLine, lastLine), Math.max(firstLine, lastLine)];
    // The stored results are used, since repeating the search may have found other pages.
    if (visit.shown !== undefined) return citeShown(visit.shown, first, last);
    if (page !== undefined) return page.cite(first, last);
    if (visit.type === "search" || visit.url === "") return undefined;
    return { url: visit.url, title: title ?? readableUrl(defaultTitle(visit.url)), excerpt: "" };
  }
}
