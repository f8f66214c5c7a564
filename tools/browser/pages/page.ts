import type { Source, Visit } from "../../tool.ts";
import { invalidLocation, scrollbar } from "../strings.ts";
import type { TextLayout } from "./layout.ts";
import { cut, readableUrl } from "./text.ts";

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
interface LineSpan {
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

export type CountTokens = (text: string) => Promise<number>;

export interface Viewport {
  readonly firstLine: number;
  /** Defaults to the number of lines that fill `VIEW_TOKENS`. */
  readonly lineCount?: number | undefined;
}

const VIEW_TOKENS: number = 1024;
const MAX_VIEW_LINES: number = 2000;
const USUAL_VIEW_LINES: number = 64;

const numbered = ({ lines }: Page, firstLine: number, count: number): string =>
  lines
    .slice(firstLine, firstLine + count)
    .map((line, at) => `L${firstLine + at}: ${line}`)
    .join("\n");

/** The least count, up to `most`, that overflows. The search doubles first, so that little text is tokenized. */
async function leastOverflowing(most: number, overflows: (count: number) => Promise<boolean>): Promise<number> {
  let [low, high] = [0, Math.min(USUAL_VIEW_LINES, most)];
  while (!(await overflows(high))) {
    if (high === most) return most;
    [low, high] = [high, Math.min(2 * high, most)];
  }
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (await overflows(middle)) high = middle;
    else low = middle;
  }
  return high;
}

export async function display(page: Page, cursor: number, view: Viewport, countTokens: CountTokens): Promise<string> {
  const { firstLine, lineCount } = view;
  const end = page.lines.length - 1;
  if (firstLine > end) throw new Error(invalidLocation(firstLine, end));
  const most = Math.min(end - firstLine + 1, MAX_VIEW_LINES);
  const overflows = async (lines: number): Promise<boolean> =>
    (await countTokens(`${numbered(page, firstLine, lines)}\n`)) > VIEW_TOKENS;
  const count = lineCount === undefined ? await leastOverflowing(most, overflows) : Math.min(lineCount, most);
  const address = page.url === "" ? "" : ` (${readableUrl(page.url)})`;
  const position = scrollbar(firstLine, firstLine + count - 1, end);
  return `[${cursor}] ${page.title}${address}\n${position}\n\n${numbered(page, firstLine, count)}`;
}
