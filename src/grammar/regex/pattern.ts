import { type Budget, TooLarge } from "../refusal.ts";
import { type Automaton, explore, type State } from "./automaton.ts";
import { ALL_CHARACTERS, type CharSet, intersection, toCharSet } from "./char-set.ts";

/** A regular language, whichever notation it came from. */
export type Pattern =
  | { readonly kind: "characters"; readonly set: CharSet }
  | { readonly kind: "sequence" | "choice"; readonly parts: readonly Pattern[] }
  | { readonly kind: "repeat"; readonly part: Pattern; readonly min: number; readonly max: number }
  | { readonly kind: "start" | "end" };

export const exactText = (text: string): Pattern => ({
  kind: "sequence",
  parts: Array.from(text, (character) => ({ kind: "characters", set: toCharSet(character) })),
});

/** An NFA state. It leads to `next` by reading a character, at an anchor, or by an epsilon move (`free`). */
interface NfaState {
  readonly by: CharSet | "start" | "end" | "free";
  readonly next: number[];
}

const MAX_NFA_STATES: number = 50_000;
const MAX_DEPTH: number = 500;
const ACCEPTED: number = 0;
/** Marks the first DFA state, which differs from a later one with the same NFA states: `^` holds only there. */
const AT_START: number = -1;

/** The automaton of the texts that match `pattern` from their first character to their last. */
export function buildDfa(pattern: Pattern, budget: Budget): Automaton {
  const places: NfaState[] = [{ by: "free", next: [] }];
  const entry = buildNfa(places, pattern, budget);

  function reach(from: readonly number[], isEnd: boolean): Set<number> {
    const reached = new Set(from);
    for (const index of reached) {
      const { by, next = [] } = places[index] ?? {};
      const isOpen = by === "free" || (by === "start" && from[0] === AT_START) || (by === "end" && isEnd);
      if (isOpen) for (const other of next) reached.add(other);
    }
    budget.spend(reached.size);
    return reached;
  }

  return explore<readonly number[]>([AT_START, entry], budget, (state) => {
    const moves = [...reach(state, false)].flatMap((index) => {
      const { by = "free", next = [] } = places[index] ?? {};
      return typeof by === "string" ? [] : by.map((range) => ({ range, target: next[0] ?? ACCEPTED }));
    });
    return { accepts: reach(state, true).has(ACCEPTED), edges: splitRanges(moves, budget) };
  });
}

function buildNfa(places: NfaState[], whole: Pattern, budget: Budget): number {
  const place = (by: NfaState["by"], next: number[]): number => {
    if (places.length === MAX_NFA_STATES) throw new TooLarge();
    return places.push({ by, next }) - 1;
  };

  function add(pattern: Pattern, next: number, depth: number): number {
    if (depth > MAX_DEPTH) throw new TooLarge();
    budget.spend(pattern.kind === "characters" ? pattern.set.length + 1 : 1);
    const before = (after: number, part: Pattern): number => add(part, after, depth + 1);
    switch (pattern.kind) {
      case "characters":
        return place(intersection(pattern.set, ALL_CHARACTERS), [next]);
      case "sequence":
        return pattern.parts.reduceRight(before, next);
      case "choice":
        return place(
          "free",
          pattern.parts.map((part) => before(next, part)),
        );
      case "repeat": {
        const { part, min, max } = pattern;
        let entry = next;
        if (max === Infinity) {
          entry = place("free", [next]);
          places[entry]?.next.push(before(entry, part));
        } else {
          for (let count = min; count < max; count += 1) entry = place("free", [before(entry, part), next]);
        }
        for (let count = 0; count < min; count += 1) entry = before(entry, part);
        return entry;
      }
      default:
        return place(pattern.kind, [next]);
    }
  }
  return add(whole, ACCEPTED, 0);
}

/** Cuts overlapping moves into ranges that each lead to one set of NFA states. */
function splitRanges(moves: State["edges"], budget: Budget): State<readonly number[]>["edges"] {
  const cuts = [...new Set(moves.flatMap(({ range }) => [range[0], range[1] + 1]))].sort((a, b) => a - b);
  const numbers = new Map(cuts.map((cut, number) => [cut, number]));
  const targets = cuts.map(() => new Set<number>());
  for (const { range, target } of moves) {
    const covered = targets.slice(numbers.get(range[0]), numbers.get(range[1] + 1));
    budget.spend(covered.length);
    for (const set of covered) set.add(target);
  }
  return targets.flatMap((set, at) =>
    set.size === 0
      ? []
      : [{ range: [cuts[at] ?? 0, (cuts[at + 1] ?? 0) - 1] as const, target: [...set].sort((a, b) => a - b) }],
  );
}
