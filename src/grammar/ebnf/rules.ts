import { findReachable, type Need } from "../../reachable.ts";
import { Budget, TooLarge } from "../refusal.ts";
import { difference, type Range, toCharSet } from "../regex/char-set.ts";
import {
  ANY_CHARACTER_BYTE,
  byteClass,
  isLiteral,
  isName,
  LAST_CONTROL_BYTE,
  literal,
  type Sequence,
  type Term,
} from "./alphabet.ts";
import { type Definitions, leftFactor } from "./factor.ts";
import { makePortable, splitCharacters } from "./portable.ts";

export type { Sequence, Term };

/** xgrammar keeps a rule's number in 16 bits, and adds some rules of its own. */
const MAX_RULES: number = 20_000;

/** A grammar under construction. Rules that match no text are left out of its EBNF, so no mask is ever empty. */
export class Rules {
  readonly budget: Budget = new Budget();
  readonly #choices: Map<Term, readonly Sequence[]> = new Map();
  readonly #memo: Map<string, Term> = new Map();
  readonly #reasons: Map<Term, string> = new Map();
  readonly #finishable: Set<Term> = new Set();

  /** A name to refer to before its rule is known. Until defined, it matches nothing. */
  declare(): Term {
    if (this.#choices.size === MAX_RULES) throw new TooLarge();
    const name = `r${this.#choices.size}`;
    this.#choices.set(name, []);
    return name;
  }

  define(name: Term, choices: readonly Sequence[]): Term {
    this.budget.spend(choices.reduce((sum, sequence) => sum + sequence.length + 1, 0));
    this.#choices.set(name, choices);
    return name;
  }

  choice(choices: readonly Sequence[]): Term {
    for (const sequence of choices) this.budget.spendOn(sequence.filter(isLiteral).join(" "));
    return this.once(JSON.stringify(choices), () => this.define(this.declare(), choices));
  }

  sequence(...terms: Sequence): Term {
    return this.choice([terms]);
  }

  optional(...terms: Sequence): Term {
    return this.choice([[], terms]);
  }

  /** Matches nothing. `reason` becomes the error if that makes the whole body unsatisfiable. */
  never(reason: string): Term {
    const name = this.declare();
    this.#reasons.set(name, reason);
    return name;
  }

  /** Memoizes a rule by `key`, since each rule costs compile time. */
  once(key: string, make: () => Term): Term {
    const term = this.#memo.get(key) ?? make();
    this.#memo.set(key, term);
    return term;
  }

  recursive(key: string, choicesOf: (self: Term) => readonly Sequence[]): Term {
    return this.once(key, () => {
      const self = this.declare();
      this.#memo.set(key, self);
      return this.define(self, choicesOf(self));
    });
  }

  /** Why no text matches `start`, if none does. `endless` is the reason when only recursion is to blame. */
  obstacleTo(start: Term, endless: string): string | undefined {
    this.#markFinishable(start);
    if (this.#canFinish(start)) return undefined;
    const stuck = new Set([start]);
    for (const name of stuck) {
      const reason = this.#reasons.get(name);
      if (reason !== undefined) return reason;
      for (const term of this.#lookUp(name).flat()) if (!this.#canFinish(term)) stuck.add(term);
    }
    return endless;
  }

  toEbnf(start: Term): string {
    return renderEbnf(start, leftFactor(this.#usable(start), this.budget));
  }

  /** For a remote engine; see portable.ts. */
  toPortable(start: Term, controls: readonly string[]): string {
    return renderEbnf(start, leftFactor(makePortable(this.#usable(start), controls), new Budget(), splitCharacters));
  }

  #usable(start: Term): Definitions {
    this.#markFinishable(start);
    const usable = new Map<Term, readonly Sequence[]>();
    const reached = new Set([start]);
    for (const name of reached) {
      const choices = this.#lookUp(name).filter((sequence) => sequence.every((term) => this.#canFinish(term)));
      for (const term of choices.flat()) if (isName(term)) reached.add(term);
      usable.set(name, choices);
    }
    return usable;
  }

  #lookUp(name: Term): readonly Sequence[] {
    return this.#choices.get(name) ?? [];
  }

  #canFinish(term: Term): boolean {
    return !isName(term) || this.#finishable.has(term);
  }

  #markFinishable(start: Term): void {
    const choices: Need[] = [];
    const reached = new Set(this.#canFinish(start) ? [] : [start]);
    for (const name of reached) {
      for (const sequence of this.#lookUp(name)) {
        const needs = sequence.filter((term) => !this.#canFinish(term));
        choices.push({ name, needs });
        for (const term of needs) reached.add(term);
      }
    }
    for (const name of findReachable(choices)) this.#finishable.add(name);
  }
}

function renderEbnf(start: Term, definitions: Definitions): string {
  if (definitions.size > MAX_RULES) throw new TooLarge();
  const spelt = (choices: readonly Sequence[]): string => choices.map((it) => it.join(" ") || '""').join(" | ");
  return [`root ::= ${start}`, ...Array.from(definitions, ([name, it]) => `${name} ::= ${spelt(it)}`)].join("\n");
}

/** Counts above this are written in blocks, so that the number of rules grows with a count's digits. */
const BLOCK: number = 64;

/** `item` from `min` to `max` times. xgrammar's own `{m,n}` copies the item's masks for each of 128 positions. */
export function repeat(rules: Rules, item: Term, min: number, max: number): Term {
  const rest =
    max > Number.MAX_SAFE_INTEGER
      ? rules.recursive(`any number of ${item}`, (self) => [[], [item, self]])
      : atMost(rules, item, max - min);
  return min === 0 ? rest : rules.sequence(exactly(rules, item, min), rest);
}

function exactly(rules: Rules, item: Term, count: number): Term {
  if (count <= BLOCK) return rules.choice([Array.from({ length: count }, () => item)]);
  const blocks = exactly(rules, exactly(rules, item, BLOCK), Math.floor(count / BLOCK));
  return rules.sequence(blocks, exactly(rules, item, count % BLOCK));
}

function atMost(rules: Rules, item: Term, count: number): Term {
  if (count === 0) return rules.sequence();
  if (count <= BLOCK) return rules.optional(item, atMost(rules, item, count - 1));
  const block = exactly(rules, item, BLOCK);
  const blocks = Math.floor(count / BLOCK);
  return rules.choice([
    [atMost(rules, block, blocks - 1), atMost(rules, item, BLOCK - 1)],
    [exactly(rules, block, blocks), atMost(rules, item, count % BLOCK)],
  ]);
}

/**
 * A choice that xgrammar does not inline. It inlines any rule without references, and compiles masks for each copy. The
 * price is that tokens which run past a shared rule's end are checked at each step.
 */
export const shared = (rules: Rules, choices: readonly Sequence[]): Term => rules.sequence(rules.choice(choices));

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
