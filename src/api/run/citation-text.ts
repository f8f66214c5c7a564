import type { Source } from "../../../tools/tool.ts";

/** Where it stands in a message, in code points. The end is not included. */
export interface UrlCitation {
  start_index: number;
  end_index: number;
  url: string;
  title: string;
}

export const codePointsIn = (text: string): number => [...text].length;

/** What takes a marker's place in OpenAI's APIs: a Markdown link, which a page's own title or address cannot break. */
export function linkTo({ url, title }: Source, before: string): { text: string; citation: UrlCitation } {
  const isWeb = /^https?:/.test(url) && URL.canParse(url);
  const label = (isWeb ? new URL(url).hostname : title || url).replace(/\s+/g, " ").replace(/[\\[\]<>`*_]/g, "\\$&");
  const target = url.replace(/[\s()<>\\]/g, (character) =>
    /[()]/.test(character) ? `%${character.charCodeAt(0).toString(16)}` : encodeURIComponent(character),
  );
  const [space, link] = [/\S$/.test(before.slice(-1)) ? " " : "", `([${label}](${target}))`];
  const start_index = codePointsIn(before) + space.length;
  return { text: space + link, citation: { start_index, end_index: start_index + codePointsIn(link), url, title } };
}
