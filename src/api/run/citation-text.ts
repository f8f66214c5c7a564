import type { Source } from "../../../tools/tool.ts";

/** The indices count code points in the message. The end is exclusive. */
export interface UrlCitation {
  start_index: number;
  end_index: number;
  url: string;
  title: string;
}

export const countCodePoints = (text: string): number => [...text].length;

/** The Markdown link that replaces a citation marker in OpenAI's APIs. The page's title and URL are escaped. */
export function renderCitation({ url, title }: Source, before: string): { text: string; citation: UrlCitation } {
  const isWeb = /^https?:/.test(url) && URL.canParse(url);
  const label = (isWeb ? new URL(url).hostname : title || url).replace(/\s+/g, " ").replace(/[\\[\]<>`*_]/g, "\\$&");
  const target = url.replace(/[\s()<>\\]/g, (character) =>
    /[()]/.test(character) ? `%${character.charCodeAt(0).toString(16)}` : encodeURIComponent(character),
  );
  const [space, link] = [/\S$/.test(before.slice(-1)) ? " " : "", `([${label}](${target}))`];
  const start_index = countCodePoints(before) + space.length;
  return { text: space + link, citation: { start_index, end_index: start_index + countCodePoints(link), url, title } };
}
