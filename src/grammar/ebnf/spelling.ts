import { ASCII, type CharSet, difference, intersection, type Range, toCharSet, union } from "../regex/char-set.ts";
import type { Sequence } from "./alphabet.ts";
import { byteClass, FRAGMENT_BYTE, literal, oneByte } from "./alphabet.ts";

/** The ways to write one character out of a set. */
export type Spelling = (characters: CharSet) => Sequence[];

const CONTINUATION: Range = [0x80, 0xbf];
const UTF8_LENGTHS: readonly Range[] = [
  [0x80, 0x7ff],
  [0x800, 0xffff],
  [0x10000, 0x10ffff],
];

export const inUtf8: Spelling = (characters) => {
  const ascii = intersection(characters, ASCII);
  const wide = UTF8_LENGTHS.flatMap((length) => intersection(characters, [length])).flatMap(([first, last]) =>
    byteRanges([...Buffer.from(String.fromCodePoint(first))], [...Buffer.from(String.fromCodePoint(last))]),
  );
  return [...(ascii.length > 0 ? [[byteClass(...ascii)]] : []), ...wide.map((it) => it.map((byte) => byteClass(byte)))];
};

/** Characters beyond ASCII, as stand-ins give them when no one token holds the whole. */
export const inFragments: Spelling = (characters) =>
  inUtf8(characters).map((bytes) => bytes.flatMap((byte) => [oneByte(FRAGMENT_BYTE), byte]));

/** Covers the byte strings from `first` to `last`, which have one length, with sequences of ranges. */
function byteRanges([low = 0, ...lows]: readonly number[], [high = 0, ...highs]: readonly number[]): Range[][] {
  const under = (lead: number, from: readonly number[], to: readonly number[]): Range[][] =>
    byteRanges(from, to).map((rest) => [[lead, lead], ...rest]);
  if (lows.length === 0) return [[[low, high]]];
  if (low === high) return under(low, lows, highs);
  const [bottom, top] = [lows.map(() => CONTINUATION[0]), lows.map(() => CONTINUATION[1])];
  const from = lows.every((byte) => byte === CONTINUATION[0]) ? low : low + 1;
  const to = highs.every((byte) => byte === CONTINUATION[1]) ? high : high - 1;
  return [
    ...(from > low ? under(low, lows, top) : []),
    ...(from <= to ? [[[from, to] as const, ...lows.map(() => CONTINUATION)]] : []),
    ...(to < high ? under(high, bottom, highs) : []),
  ];
}

export const NEEDS_ESCAPE: CharSet = union([[0, 0x1f]], toCharSet('"\\'));

/** As `JSON.stringify` writes it. One spelling for each character means that equal keys are equal text. */
export const inJson: Spelling = (characters) => {
  const lastCharacters = new Map<string, string>();
  for (const [first, last] of intersection(characters, NEEDS_ESCAPE)) {
    for (let code = first; code <= last; code += 1) {
      const spelt = JSON.stringify(String.fromCharCode(code)).slice(1, -1);
      lastCharacters.set(spelt.slice(0, -1), (lastCharacters.get(spelt.slice(0, -1)) ?? "") + spelt.slice(-1));
    }
  }
  return [
    ...inUtf8(difference(characters, NEEDS_ESCAPE)),
    ...Array.from(lastCharacters, ([stem, ends]) => [literal(stem), byteClass(...toCharSet(ends))]),
  ];
};
