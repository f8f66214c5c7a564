import { type Automaton, anyText, intersect, type State } from "../regex/automaton.ts";
import { ALL_CHARACTERS, type CharSet, difference, intersection, setSize, union } from "../regex/char-set.ts";
import { LAST_CONTROL_BYTE } from "./alphabet.ts";
import { byLetterClass } from "./kinds.ts";
import { type Rules, type Sequence, shared, type Term } from "./rules.ts";
import { inJson, inUtf8, type Spelling } from "./spelling.ts";

/** Compiling a state that accepts most letters walks the vocabulary. With more such states, stand-ins are used. */
const MAX_WIDE_STATES: number = 24;
/** A class like `\p{L}` has hundreds of spellings, too many to copy into each state. */
const MAX_COPIED_SPELLINGS: number = 24;

const isWide = (characters: CharSet): boolean => setSize(intersection(characters, [[0x61, 0x7a]])) > 13;

/** One rule for each state. `ending` follows the text. */
export function automatonRule(rules: Rules, automaton: Automaton, spell: Spelling, ending: Sequence = []): Term {
  const names = automaton.map(() => rules.declare());
  const moves = automaton.map(groupEdges);
  const isLarge = moves.filter((move) => isWide(union(...move.values()))).length > MAX_WIDE_STATES;
  const known = new Map<string, Sequence[]>();

  function spellSet(characters: CharSet): Sequence[] {
    const spellings = (isLarge ? byLetterClass(spell) : spell)(characters);
    const together = (some: Sequence[]): Sequence => [shared(rules, some)];
    if (isLarge && isWide(characters)) return [together(spellings)];
    if (spellings.length <= MAX_COPIED_SPELLINGS) return spellings;
    return [...spellings.slice(0, 1), together(spellings.slice(1))];
  }

  for (const [index, name] of names.entries()) {
    const choices: Sequence[] = automaton[index]?.accepts ? [ending] : [];
    for (const [target, characters] of moves[index] ?? []) {
      rules.budget.spend(characters.length);
      const key = characters.join();
      const spellings = known.get(key) ?? spellSet(characters);
      known.set(key, spellings);
      choices.push(...spellings.map((spelling) => [...spelling, names[target] as Term]));
    }
    rules.define(name, choices);
  }
  return names[0] ?? rules.declare();
}

function groupEdges({ edges }: State): Map<number, CharSet> {
  const byTarget = new Map<number, CharSet[]>();
  for (const { range, target } of edges) {
    if (!byTarget.has(target)) byTarget.set(target, []);
    byTarget.get(target)?.push([range]);
  }
  return new Map(Array.from(byTarget, ([target, sets]) => [target, union(sets.flat())]));
}

/** How a tool's text is written: as it is, or as the inside of a JSON string. */
export type Escaping = "raw" | "escaped";

export const textRule = (rules: Rules, automaton: Automaton, writing: Escaping): Term =>
  writing === "raw" ? rawTextRule(rules, automaton) : writtenRule(rules, automaton, inJson);

/** Text outside JSON has no way to write the characters that stand for control tokens. */
function rawTextRule(rules: Rules, automaton: Automaton): Term {
  const writable = intersect(automaton, anyText(difference(ALL_CHARACTERS, [[1, LAST_CONTROL_BYTE]])), rules.budget);
  return writtenRule(rules, writable, inUtf8);
}

function writtenRule(rules: Rules, automaton: Automaton, spell: Spelling): Term {
  if (automaton.length === 0) return rules.never("a regular expression in it matches no text that can be generated");
  return automatonRule(rules, automaton, spell);
}
