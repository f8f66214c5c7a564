/** How text is given to FTS5: documents as passages, and a question as the words that it is about. */
import type { Document } from "../pages/page.ts";

interface Passage {
  readonly line: number;
  readonly text: string;
}

const PASSAGE_LINES = { least: 8, most: 24 } as const;
const MAX_WORDS: number = 32;
const UNSPACED: RegExp = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}]/gu;
const STOP_WORDS: ReadonlySet<string> = new Set(
  `a about am an and any are as at be been but by can could did do does for from had has have how i if in into is it its
  many me much my of on or our should so some tell than that the their them there these they this those to was we were
  what when where which who whom why will with would you your`.split(/\s+/),
);

/**
 * FTS5 splits words at separators. In scripts without spaces, each character is made a token, so that a word matches as
 * a phrase. The zero-width spaces inserted here are removed from whatever is shown.
 */
export const separateChars = (text: string): string => text.replace(UNSPACED, "\u200b$&\u200b");

/** A passage ends with a paragraph where it can, and a heading stays with what follows it. */
export function splitPassages({ plain }: Document): Passage[] {
  const passages: Passage[] = [];
  let line = plain.findIndex((text, at) => at > 0 && text.endsWith("\n")) + 1;
  for (let end = line + 1; end <= plain.length; end += 1) {
    const isParagraphEnd = plain[end - 1] === "\n" && !plain[end - 2]?.startsWith("#");
    const isSectionEnd = isParagraphEnd && plain[end]?.startsWith("#");
    const isLongEnough = end - line >= (isParagraphEnd ? PASSAGE_LINES.least : PASSAGE_LINES.most);
    if (!isSectionEnd && !isLongEnough && end < plain.length) continue;
    passages.push({ line, text: separateChars(plain.slice(line, end).join("")) });
    line = end;
  }
  return passages;
}

/** An FTS5 query that matches any of the words, and scores adjacent pairs again. Quoting disables operators. */
export function buildFtsQuery(query: string): string | undefined {
  const text = query
    .normalize()
    .toLowerCase()
    .replace(/\bsite:\S+|['’]s\b/g, " ");
  const words = [...new Intl.Segmenter("en", { granularity: "word" }).segment(text)]
    .filter(({ isWordLike }) => isWordLike)
    .map(({ segment }) => segment);
  const telling = words.filter((word) => !STOP_WORDS.has(word));
  const chosen = (telling.length > 0 ? telling : words).slice(0, MAX_WORDS);
  const pairs = chosen.slice(1).map((word, at) => `${chosen[at]} ${word}`);
  const phrases = [...new Set([...chosen, ...pairs])].map(
    (phrase) => `"${separateChars(phrase).replaceAll('"', '""')}"`,
  );
  return phrases.length > 0 ? phrases.join(" OR ") : undefined;
}
