import { Budget, TooLarge } from "../refusal.ts";
import { isLiteral, isName, type Sequence, type Term } from "./alphabet.ts";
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
    const waitingFor = new Map<Term, { readonly name: Term; missing: number }[]>();
    const ready = new Set<Term>();
    const reached = new Set(this.#canFinish(start) ? [] : [start]);
    for (const name of reached) {
      for (const sequence of this.#lookUp(name)) {
        const unknown = sequence.filter((term) => !this.#canFinish(term));
        const waiter = { name, missing: unknown.length };
        if (unknown.length === 0) ready.add(name);
        for (const term of unknown) {
          if (!waitingFor.has(term)) waitingFor.set(term, []);
          waitingFor.get(term)?.push(waiter);
          reached.add(term);
        }
      }
    }
    for (const name of ready) {
      this.#finishable.add(name);
      for (const waiter of waitingFor.get(name) ?? []) if (--waiter.missing === 0) ready.add(waiter.name);
    }
  }
}

function renderEbnf(start: Term, definitions: Definitions): string {
  if (definitions.size > MAX_RULES) throw new TooLarge();
  const spelt = (choices: readonly Sequence[]): string => choices.map((it) => it.join(" ") || '""').join(" | ");
  return [`root ::= ${start}`, ...Array.from(definitions, ([name, it]) => `${name} ::= ${spelt(it)}`)].join("\n");
}
