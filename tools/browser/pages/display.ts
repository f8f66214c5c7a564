import { invalidLocation, scrollbar } from "../strings.ts";
import type { Page } from "./page.ts";
import { readableUrl } from "./text.ts";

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
