import { setImmediate } from "node:timers/promises";
import { findTitle, matchHeading, noMatches } from "../strings.ts";
import { layOut } from "./layout.ts";
import { makeExcerpt, mostCited, type Page } from "./page.ts";
import { cleanText, oneLine } from "./text.ts";

const MAX_MATCHES: number = 50;
const MATCH_LINES: number = 4;
const LINES_PER_TURN: number = 1000;

/** Normalizes for matching. The model and the page often differ in typographic quotes and hyphens. */
const fold = (text: string): string =>
  text
    .toLowerCase()
    .replace(/\s{2,}|[^\S ]/g, " ")
    .replace(/[‘’]/g, "'")
    .replace(/[“”]/g, '"')
    .replace(/[\u2010\u2011]/g, "-");

/** The lines on which a match begins. It may run on through the lines that are shown with it. */
async function matchingLines(plain: readonly string[], pattern: string): Promise<number[]> {
  const sought = fold(cleanText(pattern));
  const found: number[] = [];
  for (let line = 0, steps = 1; line < plain.length && found.length < MAX_MATCHES; steps += 1) {
    const at = fold(plain.slice(line, line + MATCH_LINES).join("")).indexOf(sought);
    const isMatch = at >= 0 && at < fold(plain[line] ?? "").length;
    if (isMatch) found.push(line);
    line += isMatch ? MATCH_LINES : 1;
    if (steps % LINES_PER_TURN === 0) await setImmediate();
  }
  return found;
}

export async function findPage(page: Page, pattern: string): Promise<Page> {
  const label = oneLine(pattern.toLowerCase());
  const lines: string[] = [];
  const plain: string[] = [];
  const matches = (await matchingLines(page.plain, pattern)).map((line, id) => {
    const shown = page.plain.slice(line, line + MATCH_LINES);
    const head = [...(id > 0 ? [""] : []), matchHeading(id, line)];
    lines.push(...head, ...shown.map((text) => text.replace("\n", "")));
    plain.push(...head.map((text) => (text === "" ? "\n" : "")), ...shown);
    return { line, firstLine: lines.length - shown.length - 1, lastLine: lines.length - 1 };
  });

  const cite: Page["cite"] = (firstLine, lastLine) => {
    const match = mostCited(matches, firstLine, lastLine);
    // A heading that is cited alone stands for its match.
    const end = match !== undefined && lastLine === match.firstLine ? match.lastLine : lastLine;
    if (page.document !== undefined)
      return { url: page.url, title: page.title, excerpt: makeExcerpt(plain.slice(firstLine, end + 1)) };
    if (match === undefined) return undefined;
    const inPage = (line: number): number => match.line + Math.max(0, line - match.firstLine - 1);
    return page.cite(inPage(firstLine), inPage(Math.min(lastLine, match.lastLine)));
  };

  return {
    visit: { type: "find_in_page", url: page.url, pattern },
    url: `${page.url}/find?pattern=${label.replaceAll("%", "%25")}`,
    title: findTitle(label, page.title),
    ...(matches.length > 0 ? { lines, plain } : layOut(noMatches(label))),
    document: page.document,
    sources: page.sources,
    link: (id) => matches[id] && { page, line: matches[id].line },
    cite,
  };
}
