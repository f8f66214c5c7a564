import { difference, type Range, toCharSet } from "../regex/char-set.ts";
import { ANY_CHARACTER_BYTE, byteClass, LAST_CONTROL_BYTE, literal } from "./alphabet.ts";
import { shared } from "./repeat.ts";
import type { Rules, Sequence, Term } from "./rules.ts";

const TEXT_BYTES: readonly Range[] = [
  [0, 0],
  [LAST_CONTROL_BYTE + 1, ANY_CHARACTER_BYTE - 1],
];

export const freeText = (rules: Rules): Term => rules.sequence(`${byteClass(...TEXT_BYTES)}*`);

/** Free text in which none of `tags` is spelt. Each tag has one `<`, at its start. */
export function textWithout(rules: Rules, tags: readonly string[]): Term {
  const after = (begun: string): Term =>
    rules.recursive(`text without ${tags} after ${begun}`, () => {
      const onward = new Set(tags.filter((tag) => tag.startsWith(begun)).map((tag) => tag.charAt(begun.length)));
      const other = byteClass(...difference(TEXT_BYTES, toCharSet(["<", ...onward].join(""))));
      // Text seldom stops deep inside a tag, so masks for there are not worth their compile time.
      const choices: Sequence[] = [[], [begun.length > 1 ? shared(rules, [[other]]) : other, after("")]];
      if (begun !== "") choices.push([literal("<"), after("<")]);
      for (const next of onward) if (!tags.includes(begun + next)) choices.push([literal(next), after(begun + next)]);
      return choices;
    });
  return after("");
}
