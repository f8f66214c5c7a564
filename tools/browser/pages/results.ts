import type { ShownResults, Source } from "../../tool.ts";
import { SEARCH_HEADING, urlHeader } from "../strings.ts";
import { layOut } from "./layout.ts";
import { mostCited, type Page } from "./page.ts";
import { linkText, oneLine } from "./text.ts";

export interface Hit {
  readonly url: string;
  readonly title: string;
  readonly snippet: string;
  /** The line of the best matching passage. */
  readonly line?: number | undefined;
}

export interface Results {
  readonly hits: readonly Hit[];
  /** Why some results may be missing. */
  readonly note?: string | undefined;
}

/** As many as the reference browser asks for, whatever `topn` says. */
export const MAX_HITS: number = 20;
export const SNIPPET_CHARACTERS: number = 400;
export const TITLE_CHARACTERS: number = 200;

export function resultsPage(query: string, { hits, note }: Results): Page {
  const remark = note ?? (hits.length === 0 ? "No results." : undefined);
  const head = [urlHeader(""), SEARCH_HEADING, "", ...(remark === undefined ? [] : [remark])];
  const parts = [layOut(head.join("\n"))];
  const entries = hits.map((hit, id) => {
    const { host } = new URL(hit.url);
    const title = oneLine(hit.title, TITLE_CHARACTERS) || host;
    const excerpt = oneLine(hit.snippet, SNIPPET_CHARACTERS);
    const firstLine = parts.reduce((sum, { lines }) => sum + lines.length, 0);
    const entry = layOut(`  * 【${id}†${linkText(title)}†${host}】 ${excerpt}`.trimEnd());
    parts.push(entry);
    return { source: { url: hit.url, title, excerpt }, firstLine, lastLine: firstLine + entry.lines.length - 1 };
  });
  const links = hits.map(({ url, line }) => ({ url, line }));
  return {
    visit: { type: "search", query },
    url: "",
    title: oneLine(query),
    lines: parts.flatMap(({ lines }) => lines),
    plain: parts.flatMap(({ plain }) => plain),
    sources: entries.map(({ source }) => source),
    link: (id) => links[id],
    cite: (firstLine, lastLine) => mostCited(entries, firstLine, lastLine)?.source,
  };
}

/** Resolves a citation of results that an earlier request showed, from the text that the model was given. */
export function citeShown({ output, urls }: ShownResults, firstLine: number, lastLine: number): Source | undefined {
  const entries: { text: string; firstLine: number; lastLine: number }[] = [];
  for (const [, number, text = ""] of output.matchAll(/^L(\d+): (.*)/gm)) {
    const [line, last] = [Number(number), entries.at(-1)];
    if (text.startsWith("  * ")) entries.push({ text, firstLine: line, lastLine: line });
    else if (last?.lastLine === line - 1) Object.assign(last, { text: last.text + text, lastLine: line });
  }
  const cited = mostCited(entries, firstLine, lastLine)?.text ?? "";
  const [, id, title = "", excerpt = ""] = /^ {2}\* 【(\d+)†([^†]*)(?:†[^】]*】 ?(.*))?/.exec(cited) ?? [];
  const url = urls[Number(id)];
  return url ? { url, title, excerpt } : undefined;
}
