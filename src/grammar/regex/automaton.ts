import { type Budget, TooLarge } from "../refusal.ts";
import { ALL_CHARACTERS, type CharSet, type Range } from "./char-set.ts";

export interface State<Target = number> {
  readonly accepts: boolean;
  /** In order, and without overlap. */
  readonly edges: readonly { readonly range: Range; readonly target: Target }[];
}

/** Deterministic, over code points. It starts in state 0, and every state leads to acceptance. Empty if no text does. */
export type Automaton = readonly State[];

export const MAX_STATES: number = 4_000;

/** Builds an automaton from the states that `start` leads to. States with the same `String()` are one. */
export function explore<S>(start: S, budget: Budget, expand: (state: S) => State<S>): Automaton {
  const found = [start];
  const numbers = new Map([[String(start), 0]]);
  const numberOf = (state: S): number => {
    const key = String(state);
    if (!numbers.has(key)) numbers.set(key, found.push(state) - 1);
    if (found.length > MAX_STATES) throw new TooLarge();
    return numbers.get(key) ?? 0;
  };
  const states: State[] = [];
  for (const state of found) {
    const { accepts, edges } = expand(state);
    budget.spend(edges.length + 1);
    states.push({ accepts, edges: edges.map(({ range, target }) => ({ range, target: numberOf(target) })) });
  }
  return withoutDeadEnds(states);
}

function withoutDeadEnds(states: readonly State[]): Automaton {
  const sources = states.map((): number[] => []);
  for (const [source, { edges }] of states.entries()) for (const { target } of edges) sources[target]?.push(source);
  const live = new Set(states.flatMap(({ accepts }, index) => (accepts ? [index] : [])));
  for (const index of live) for (const source of sources[index] ?? []) live.add(source);
  const numbers = new Map([...live].sort((a, b) => a - b).map((index, number) => [index, number]));
  return states
    .filter((_, index) => live.has(index))
    .map(({ accepts, edges }) => ({
      accepts,
      edges: edges
        .filter(({ target }) => live.has(target))
        .map(({ range, target }) => ({ range, target: numbers.get(target) ?? 0 })),
    }));
}

const DEAD: number = -1;

function product(a: Automaton, b: Automaton, budget: Budget, mustMatchB: boolean): Automaton {
  return explore<readonly [number, number]>([0, 0], budget, ([inA, inB]) => {
    const edges: { range: Range; target: readonly [number, number] }[] = [];
    const others = b[inB]?.edges ?? [];
    budget.spend(others.length);
    let at = 0;
    for (const { range, target } of a[inA]?.edges ?? []) {
      for (let first = range[0]; first <= range[1]; ) {
        while ((others[at]?.range[1] ?? Infinity) < first) at += 1;
        const { range: [from, to] = [Infinity, Infinity], target: other = DEAD } = others[at] ?? {};
        const isShared = from <= first;
        const last = Math.min(range[1], isShared ? to : from - 1);
        if (isShared || !mustMatchB) edges.push({ range: [first, last], target: [target, isShared ? other : DEAD] });
        first = last + 1;
      }
    }
    return { accepts: a[inA]?.accepts === true && (b[inB]?.accepts === true) === mustMatchB, edges };
  });
}

export const both = (a: Automaton, b: Automaton, budget: Budget): Automaton => product(a, b, budget, true);

export const without = (a: Automaton, b: Automaton, budget: Budget): Automaton => product(a, b, budget, false);

export const anyTextOf = (characters: CharSet = ALL_CHARACTERS): Automaton => [
  { accepts: true, edges: characters.map((range) => ({ range, target: 0 })) },
];

export function withLength(automaton: Automaton, min: number, max: number, budget: Budget): Automaton {
  return explore<readonly [number, number]>([0, 0], budget, ([index, length]) => {
    const { accepts = false, edges = [] } = automaton[index] ?? {};
    const next = max === Infinity ? Math.min(length + 1, min) : length + 1;
    return {
      accepts: accepts && length >= min,
      edges: length === max ? [] : edges.map(({ range, target }) => ({ range, target: [target, next] })),
    };
  });
}

export function matches(automaton: Automaton, text: string): boolean {
  let state = automaton[0];
  for (const character of text) {
    const code = character.codePointAt(0) ?? 0;
    state = automaton[state?.edges.find(({ range }) => range[0] <= code && code <= range[1])?.target ?? DEAD];
  }
  return state?.accepts === true;
}
