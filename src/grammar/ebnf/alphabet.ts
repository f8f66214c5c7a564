/**
 * The alphabet of a grammar: the bytes of the output, and a few reserved bytes that never occur in it. In xgrammar
 * 0.1.27 a character class matches one byte, whatever code points it names, and a negated class accepts invalid UTF-8.
 * So classes here are always positive, and UTF-8 sequences are written out byte by byte.
 */
import type { Range } from "../regex/char-set.ts";

/** Bytes 1 up to this one stand for control tokens. */
export const LAST_CONTROL_BYTE: number = 8;

/**
 * xgrammar walks the whole vocabulary for each position that it counts: 13 s for 200 characters on o200k. So a string
 * with a length limit matches stand-ins: tokens with their characters replaced by reserved bytes, of which few are
 * distinct. This byte replaces any one character that JSON needs no escape for.
 */
export const ANY_CHARACTER_BYTE: number = 0xf5;
/** In a stand-in, this comes before each byte of a character that the token holds only a part of. */
export const FRAGMENT_BYTE: number = 0xf6;

/** Text has neither the bytes of control tokens nor those of stand-ins, which UTF-8 leaves unused. */
export const isReservedByte = (byte: number): boolean =>
  (byte >= 1 && byte <= LAST_CONTROL_BYTE) || byte >= ANY_CHARACTER_BYTE;

const SPECIAL: RegExp = /[^\w ,:{}]/gu;

function escapeUnicode(character: string): string {
  const digits = (character.codePointAt(0) ?? 0).toString(16);
  return digits.length > 4 ? `\\U${digits.padStart(8, "0")}` : `\\u${digits.padStart(4, "0")}`;
}

export const escaped = (code: number): string => String.fromCodePoint(code).replace(SPECIAL, escapeUnicode);

/** Matches exactly `text`. Nothing in it can be read as EBNF. */
export const literal = (text: string): string => `"${text.replace(SPECIAL, escapeUnicode)}"`;

/** The characters that a literal matches. */
export function decodeLiteral(spelt: string): number[] {
  const codes: number[] = [];
  for (let at = 1; at < spelt.length - 1; ) {
    const length = spelt[at] !== "\\" ? 1 : spelt[at + 1] === "u" ? 6 : 10;
    codes.push(length === 1 ? spelt.charCodeAt(at) : Number.parseInt(spelt.slice(at + 2, at + length), 16));
    at += length;
  }
  return codes;
}

export const charClass = (ranges: readonly Range[]): string =>
  `[${ranges.map(([first, last]) => (first === last ? escaped(first) : `${escaped(first)}-${escaped(last)}`)).join("")}]`;

/** xgrammar turns a class of one member into a literal, and so into UTF-8. Naming the member twice keeps it a byte. */
export function byteClass(...ranges: readonly Range[]): string {
  const isLoneHighByte = ranges.length === 1 && ranges.every(([first, last]) => first === last && first > 0x7f);
  return charClass(isLoneHighByte ? [...ranges, ...ranges] : ranges);
}

export const oneByte = (byte: number): string => byteClass([byte, byte]);

/** A rule's name, a literal or a byte class. */
export type Term = string;
export type Sequence = readonly Term[];

export const isName = (term: Term): boolean => term.startsWith("r");

export const isLiteral = (term: Term): boolean => term.startsWith('"');
