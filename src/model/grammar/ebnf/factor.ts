/**
 * xgrammar 0.1.27 merges the choices of a rule by their common beginnings and their common ends in one pass, which can
 * add texts: `"qabq" | "qaq"` takes `qabbq`. That cannot happen in a rule whose choices all begin differently.
 */
import type { Budget } from "../refusal.ts";
import { bytesOfLiteral, oneByte } from "./alphabet.ts";
import { isName, type Sequence, type Term } from "./terms.ts";

export type Definitions = ReadonlyMap<Term, readonly Sequence[]>;

/** The same language, with what several choices begin with written once, before a new rule for their rests. */
export function factored(given: Definitions, budget: Budget, symbolsOf: (term: Term) => Term[] = bytesOf): Definitions {
  const definitions = new Map(given);
  const isCopied = (choices: readonly Sequence[]): boolean =>
    choices.every((sequence) => sequence.length > 0 && !sequence.some(isName));
  const copied = new Map([...given].filter(([, choices]) => isCopied(choices)));
  // xgrammar copies such a rule into a choice that begins with it, before it merges.
  const asMerged = (sequence: Sequence): Sequence[] =>
    copied.get(sequence[0] ?? "")?.map((start) => [...start, ...sequence.slice(1)]) ?? [sequence];

  function joined(group: readonly Sequence[]): Sequence {
    const [one = [], ...others] = group.map((sequence) => sequence.flatMap(symbolsOf));
    const differsAt = one.findIndex((symbol, at) => others.some((other) => other[at] !== symbol));
    const length = differsAt < 0 ? one.length : differsAt;
    const rests = new Map([one, ...others].map((it) => it.slice(length)).map((it) => [it.join(" "), it]));
    // What is left of each choice is copied at every level.
    budget.spend(others.reduce((sum, other) => sum + (other.length >> 1), group.length));
    const name = `rest${definitions.size}`;
    definitions.set(name, [...rests.values()]);
    return [...one.slice(0, length), name];
  }

  // The loop goes on to the rules that it adds.
  for (const [name, choices] of definitions) {
    const groups = new Map<Term | undefined, Sequence[]>();
    for (const sequence of choices.flatMap(asMerged)) {
      const [first] = sequence.slice(0, 1).flatMap(symbolsOf);
      if (!groups.has(first)) groups.set(first, []);
      groups.get(first)?.push(sequence);
      budget.spend(1);
    }
    const isShared = ([first, group]: [Term | undefined, Sequence[]]): boolean =>
      first !== undefined && group.length > 1;
    if ([...groups].some(isShared))
      definitions.set(
        name,
        [...groups].map((entry) => (isShared(entry) ? joined(entry[1]) : (entry[1][0] ?? []))),
      );
  }
  return definitions;
}

const bytesOf = (term: Term): Term[] => (term.startsWith('"') ? Array.from(bytesOfLiteral(term), oneByte) : [term]);
