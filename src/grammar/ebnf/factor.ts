/**
 * xgrammar 0.1.27 merges the choices of a rule by their common beginnings and their common ends in one pass, which can
 * add texts: `"qabq" | "qaq"` takes `qabbq`. That cannot happen in a rule whose choices all begin differently.
 */
import type { Budget } from "../refusal.ts";
import { decodeLiteral, isLiteral, isName, oneByte, type Sequence, type Term } from "./alphabet.ts";

export type Definitions = ReadonlyMap<Term, readonly Sequence[]>;

/** The remaining terms of a choice. Once `at` is above 0 each term is one symbol, so it is never split again. */
interface Rest {
  readonly terms: Sequence;
  readonly at: number;
}

const whole = (terms: Sequence): Rest => ({ terms, at: 0 });
const remainingTerms = ({ terms, at }: Rest): Sequence => terms.slice(at);

/** Left-factors the grammar: a prefix that several choices share is written once, before a new rule for the rest. */
export function leftFactor(
  given: Definitions,
  budget: Budget,
  symbolsOf: (term: Term) => Term[] = splitBytes,
): Definitions {
  const isCopied = (choices: readonly Sequence[]): boolean =>
    choices.every((sequence) => sequence.length > 0 && !sequence.some(isName));
  const copied = new Map([...given].filter(([, choices]) => isCopied(choices)));
  const definitions = new Map(given);
  /** A stack, so that the suffixes of one prefix are finished before the next ones are made. */
  const waiting = Array.from(given, ([name, choices]): [Term, Rest[]] => [name, choices.map(whole)]);

  /** Mirrors xgrammar, which inlines a rule without references at the start of a choice before it merges. */
  function inlineFirst(rest: Rest): Rest[] {
    const starts = copied.get(rest.terms[rest.at] ?? "");
    if (starts === undefined) return [rest];
    const after = rest.terms.slice(rest.at + 1);
    budget.spend(starts.length * (after.length >> 1));
    return starts.map((start) => whole([...start, ...after]));
  }

  function byFirstSymbol(rests: readonly Rest[]): Map<Term | undefined, Rest[]> {
    const groups = new Map<Term | undefined, Rest[]>();
    for (const choice of rests) {
      for (const rest of inlineFirst(choice)) {
        const term = rest.terms[rest.at];
        const first = term === undefined || rest.at > 0 ? term : symbolsOf(term)[0];
        if (!groups.has(first)) groups.set(first, []);
        groups.get(first)?.push(rest);
        budget.spend(1);
      }
    }
    return groups;
  }

  function inSymbols(rest: Rest): Rest {
    if (rest.at > 0) return rest;
    const symbols: Term[] = [];
    for (const term of rest.terms) for (const symbol of symbolsOf(term)) symbols.push(symbol);
    budget.spend(symbols.length >> 1);
    return whole(symbols);
  }

  function joined(group: readonly Rest[]): Sequence {
    const rests = group.map(inSymbols);
    const { terms, at } = rests[0] as Rest;
    let length = 1;
    while (at + length < terms.length && rests.every((it) => it.terms[it.at + length] === terms[at + length]))
      length += 1;
    const name = `rest${definitions.size}`;
    definitions.set(name, []);
    waiting.push([name, rests.map((it) => ({ terms: it.terms, at: it.at + length }))]);
    return [...terms.slice(at, at + length), name];
  }

  for (let next = waiting.pop(); next !== undefined; next = waiting.pop()) {
    const [name, rests] = next;
    const groups = byFirstSymbol(rests);
    const choices: Sequence[] = [];
    for (const [first, group] of groups)
      choices.push(first !== undefined && group.length > 1 ? joined(group) : remainingTerms(group[0] as Rest));
    const isShared = [...groups.values()].some((group) => group.length > 1);
    definitions.set(name, isShared ? choices : rests.map(remainingTerms));
  }
  return definitions;
}

const BYTES: readonly Term[] = Array.from({ length: 256 }, (_, byte) => oneByte(byte));

function splitBytes(term: Term): Term[] {
  if (!isLiteral(term)) return [term];
  const bytes: Term[] = [];
  for (const code of decodeLiteral(term)) {
    if (code < 0x80) bytes.push(BYTES[code] as Term);
    else for (const byte of Buffer.from(String.fromCodePoint(code))) bytes.push(BYTES[byte] as Term);
  }
  return bytes;
}
