/** The parts of JSON that no schema changes. */
import { ANY_CHARACTER_BYTE, literal, oneByte } from "../ebnf/alphabet.ts";
import { type Rules, repeat, type Sequence, shared, type Term } from "../ebnf/rules.ts";
import { inFragments, inUtf8, NEEDS_ESCAPE } from "../ebnf/spelling.ts";
import { ALL_CHARACTERS, BEYOND_ASCII, difference } from "../regex/char-set.ts";

const MAX_INDENT: number = 40;
export const QUOTE: Term = literal('"');
const BACKSLASH: Term = literal("\\");
const HEX: Term = "[0-9a-fA-F]";
const SHORT_ESCAPE: Sequence = [BACKSLASH, String.raw`[\u0022\u005c/bfnrt]`];

/** Nothing, one space, or one line break and its indent. Unbounded white space lets a model stall for ever. */
export const gap = (rules: Rules): Term =>
  rules.once("gap", () =>
    rules.choice([[], [literal(" ")], [literal("\n"), repeat(rules, String.raw`[ \t]`, 0, MAX_INDENT)]]),
  );

export const comma = (rules: Rules): Term => rules.sequence(literal(","), gap(rules));

export const colon = (rules: Rules): Term => shared(rules, [[literal(":")], [literal(": ")]]);

/** `content` between two brackets, or with `mayBeEmpty`, the brackets alone. */
export function bracketed(rules: Rules, brackets: "{}" | "[]", content: Term, mayBeEmpty: boolean): Term {
  const [open, close] = [literal(brackets.charAt(0)), literal(brackets.charAt(1))];
  const filled = [content, gap(rules), close];
  return rules.sequence(open, gap(rules), rules.choice(mayBeEmpty ? [filled, [close]] : [filled]));
}

export function anyString(rules: Rules): Term {
  const rest = rules.recursive("rest of a string", (self) => [
    [QUOTE],
    ...inUtf8(difference(ALL_CHARACTERS, NEEDS_ESCAPE)).map((character) => [...character, self]),
    [escapeSequence(rules), self],
  ]);
  return rules.sequence(QUOTE, rest);
}

/** A string of `min` to `max` code points. It reads stand-ins, for the reason given at `ANY_CHARACTER_BYTE`. */
export function countedString(rules: Rules, min: number, max: number): Term {
  const character = rules.once("counted character", () =>
    rules.choice([[oneByte(ANY_CHARACTER_BYTE)], [escapeSequence(rules)], ...inFragments(BEYOND_ASCII)]),
  );
  return rules.sequence(QUOTE, repeat(rules, character, min, max), QUOTE);
}

/** Surrogates come only in pairs, so that an escape is always one code point. */
const escapeSequence = (rules: Rules): Term =>
  shared(rules, [
    SHORT_ESCAPE,
    [BACKSLASH, '"u"', "[0-9a-cefA-CEF]", HEX, HEX, HEX],
    [BACKSLASH, '"u"', "[dD]", "[0-7]", HEX, HEX],
    [BACKSLASH, '"u"', "[dD]", "[89abAB]", HEX, HEX, BACKSLASH, '"u"', "[dD]", "[c-fC-F]", HEX, HEX],
  ]);
