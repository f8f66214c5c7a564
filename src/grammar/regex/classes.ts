import type { AST } from "@eslint-community/regexpp";
import { LRUCache } from "lru-cache";
import { type Budget, RuleError } from "../refusal.ts";
import { ALL_CHARACTERS, type CharSet, difference, type Range, SPACES, toCharSet, union } from "./char-set.ts";

type Atom = AST.Character | AST.CharacterClass | AST.CharacterSet | AST.CharacterClassElement;

const SCAN_STEPS: number = 200_000;
const ESCAPES: Readonly<Record<"digit" | "word" | "space", CharSet>> = {
  digit: [[0x30, 0x39]],
  word: union([[0x30, 0x39]], [[0x41, 0x5a]], [[0x61, 0x7a]], toCharSet("_")),
  space: SPACES,
};

/** The tables behind `\p{…}` are JavaScript's own, read by trying each code point. */
const properties: LRUCache<string, CharSet> = new LRUCache<string, CharSet>({
  max: 64,
  memoMethod(source: string): CharSet {
    const property = new RegExp(source, "u");
    const ranges: [number, number][] = [];
    for (let code = 0; code <= 0x10ffff; code += 1) {
      if (!property.test(String.fromCodePoint(code))) continue;
      const previous = ranges.at(-1);
      if (previous?.[1] === code - 1) previous[1] = code;
      else ranges.push([code, code]);
    }
    return ranges;
  },
});

/** Cached, since each takes thousands of regex tests, and a list of keywords repeats the same few letters. */
const caseless: LRUCache<string, CharSet> = new LRUCache<string, CharSet>({ max: 256 });

/** The characters that one atom of a regular expression matches. */
export function atomToCharSet(atom: Atom, flags: string, budget: Budget): CharSet {
  const exact = caseSensitive(atom, flags.includes("s"), budget);
  if (!flags.includes("i")) return exact;
  const whole = new RegExp(`^${atom.raw}$`, flags);
  const set = caseless.get(String(whole)) ?? inAnyCase(exact, whole, budget);
  caseless.set(String(whole), set);
  return set;
}

function inAnyCase(exact: CharSet, whole: RegExp, budget: Budget): CharSet {
  const cased = properties.memo(String.raw`\p{Changes_When_Casemapped}`);
  const matching: Range[] = [];
  for (const [first, last] of cased) {
    budget.spend(last - first + 1);
    for (let code = first; code <= last; code += 1)
      if (whole.test(String.fromCodePoint(code))) matching.push([code, code]);
  }
  return union(difference(exact, cased), matching);
}

function caseSensitive(atom: Atom, isDotAll: boolean, budget: Budget): CharSet {
  const signed = (set: CharSet, negate: boolean): CharSet => (negate ? difference(ALL_CHARACTERS, set) : set);
  switch (atom.type) {
    case "Character":
      return [[atom.value, atom.value]];
    case "CharacterClassRange":
      return [[atom.min.value, atom.max.value]];
    case "CharacterClass":
      return signed(union(atom.elements.flatMap((it) => caseSensitive(it, isDotAll, budget))), atom.negate);
    case "CharacterSet": {
      if (atom.kind === "any") return signed(toCharSet(isDotAll ? "" : "\n\r\u2028\u2029"), true);
      if (atom.kind !== "property") return signed(ESCAPES[atom.kind], atom.negate);
      if (!properties.has(atom.raw)) budget.spend(SCAN_STEPS);
      const set = properties.memo(atom.raw);
      budget.spend(set.length);
      return set;
    }
    default:
      throw new RuleError(`the class ${atom.raw} is not supported`);
  }
}
