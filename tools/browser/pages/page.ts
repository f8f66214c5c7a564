import type { Source, Visit } from "../../tool.ts";
import type { TextLayout } from "./layout.ts";
import { cut } from "./text.ts";

/** A web page or a file, as text. */
export interface Document extends TextLayout {
  readonly url: string;
  readonly title: string;
  /** By id. */
  readonly links: readonly string[];
}

/** `line` is the line of the target to show. */
export type Link = ({ readonly url: string } | { readonly page: Page }) & { readonly line?: number | undefined };

/** What a cursor stands for. */
export interface Page extends TextLayout {
  readonly visit: Visit;
  /** Empty for search results. */
  readonly url: string;
  readonly title: string;
  readonly sources: readonly Source[];
  /** The document that this page keeps in memory. */
  readonly document?: Document | undefined;
  link(id: number): Link | undefined;
  cite(firstLine: number, lastLine: number): Source | undefined;
}

const EXCERPT_LINES: number = 100;
const EXCERPT_CHARACTERS: number = 4000;

export const makeExcerpt = (plain: readonly string[]): string =>
  cut(plain.slice(0, EXCERPT_LINES).join("").trim(), EXCERPT_CHARACTERS);

export function documentPage(document: Document): Page {
  const { url, title, lines, plain, links } = document;
  return {
    visit: { type: "open_page", url },
    url,
    title,
    lines,
    plain,
    document,
    sources: [{ url, title, excerpt: "" }],
    link: (id) => (links[id] === undefined ? undefined : { url: links[id] }),
    cite: (firstLine, lastLine) => ({ url, title, excerpt: makeExcerpt(plain.slice(firstLine, lastLine + 1)) }),
  };
}

/** A run of lines on a page of results. */
export interface LineSpan {
  readonly firstLine: number;
  readonly lastLine: number;
}

/** The span that overlaps the cited lines most. Ties go to the first. */
export function mostCited<T extends LineSpan>(spans: readonly T[], firstLine: number, lastLine: number): T | undefined {
  const shared = (span: LineSpan): number =>
    Math.min(span.lastLine, lastLine) - Math.max(span.firstLine, firstLine) + 1;
  return spans.filter((span) => shared(span) > 0).sort((a, b) => shared(b) - shared(a))[0];
}

/** The title of a page that states none. */
export function defaultTitle(url: string): string {
  const parsed = URL.parse(url);
  return (parsed?.protocol.startsWith("http") ? parsed.host : parsed?.pathname.split("/").findLast(Boolean)) ?? url;
}
