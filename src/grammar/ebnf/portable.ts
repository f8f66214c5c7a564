/**
 * A grammar as llama.cpp and today's xgrammar read it: over characters, with no stand-ins, and with each control token
 * spelt out, since both match such a token by its text.
 */
import {
  ALL_CHARACTERS,
  BEYOND_ASCII,
  type CharSet,
  difference,
  intersection,
  type Range,
  union,
} from "../regex/char-set.ts";
import {
  ANY_CHARACTER_BYTE,
  charClass,
  decodeLiteral,
  escaped,
  FRAGMENT_BYTE,
  isLiteral,
  LAST_CONTROL_BYTE,
  literal,
  type Sequence,
  type Term,
} from "./alphabet.ts";
import type { Definitions } from "./factor.ts";
import { LETTER_CLASSES } from "./kinds.ts";
import { NEEDS_ESCAPE } from "./spelling.ts";

const STAND_INS: ReadonlyMap<number, CharSet> = new Map([
  [ANY_CHARACTER_BYTE, difference(ALL_CHARACTERS, NEEDS_ESCAPE)],
  ...LETTER_CLASSES.map(({ byte, characters }) => [byte, characters] as const),
]);
const MEMBER: RegExp = /(\\u.{4}|[^\\])(?:-(\\u.{4}|[^\\]))?/g;

/** Free text cannot contain `<|`, or it would consume the control token that ends it, and all that follows. */
const FREE_TEXT: Definitions = ((): Definitions => {
  const but = (...codes: number[]): Term =>
    charClass(
      difference(ALL_CHARACTERS, union([[0, LAST_CONTROL_BYTE]], ...codes.map((code): CharSet => [[code, code]]))),
    );
  const opened = [literal("<"), "ropened"];
  return new Map([
    ["rfree", [[], [but(0x3c), "rfree"], opened]],
    ["ropened", [[], [but(0x3c, 0x7c), "rfree"], opened]],
  ]);
})();

/** The bytes of a class that goes beyond ASCII. Any other term reads the same over characters. */
function parseWideClass(term: Term): CharSet | undefined {
  if (!/^\[.*\\u00[89a-f]/.test(term)) return undefined;
  const parseCode = (it: string): number => (it.length === 1 ? it.charCodeAt(0) : Number.parseInt(it.slice(2), 16));
  const members = [...term.slice(1, -1).matchAll(MEMBER)];
  return union(members.map(([, first = "", last = first]): Range => [parseCode(first), parseCode(last)]));
}

/** Undefined for a choice that only stand-ins can match. */
function toCharacters(sequence: Sequence, controls: readonly string[]): Sequence | undefined {
  const terms: Term[] = [];
  for (let at = 0; at < sequence.length; at += 1) {
    const term = sequence[at] as Term;
    const bytes = parseWideClass(term);
    const lead = bytes?.[0]?.[0] ?? 0;
    if (term.endsWith("*")) terms.push("rfree");
    else if (bytes === undefined) terms.push(isLiteral(term) ? spellControls(term, controls) : term);
    else if (lead === FRAGMENT_BYTE) return undefined;
    else if (STAND_INS.has(lead)) terms.push(charClass(STAND_INS.get(lead) ?? []));
    // Free text accepts any byte. Other rules write a character as one range for each of its UTF-8 bytes.
    else if (lead < 0x80) terms.push(charClass(union(intersection(bytes, [[1, 0x7f]]), BEYOND_ASCII)));
    else {
      const ranges = sequence
        .slice(at, at + (lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4))
        .map((it) => parseWideClass(it)?.[0]);
      const end = (side: 0 | 1): number =>
        Buffer.from(ranges.map((range) => range?.[side] ?? 0))
          .toString()
          .codePointAt(0) ?? 0;
      terms.push(charClass([[end(0), end(1)]]));
      at += ranges.length - 1;
    }
  }
  return terms.filter((term) => term !== '""');
}

const spellControls = (term: Term, controls: readonly string[]): Term =>
  literal(
    decodeLiteral(term)
      .map((code) => controls[code - 1] ?? String.fromCodePoint(code))
      .join(""),
  );

export const splitCharacters = (term: Term): Term[] =>
  isLiteral(term) ? decodeLiteral(term).map((code) => `"${escaped(code)}"`) : [term];

/** Byte `n` is spelt `controls[n - 1]`. Stop tokens are left out: an engine allows them where a grammar ends. */
export function makePortable(definitions: Definitions, controls: readonly string[]): Definitions {
  const translated = Array.from(definitions, ([name, choices]): [Term, Sequence[]] => [
    name,
    choices.map((it) => toCharacters(it, controls)).filter((it) => it !== undefined),
  ]);
  const hasFreeText = translated.some(([, choices]) => choices.flat().includes("rfree"));
  return new Map([...translated, ...(hasFreeText ? FREE_TEXT : [])]);
}
