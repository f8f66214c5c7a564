import { type Budget, TooLarge } from "../refusal.ts";
import { ALL_CHARACTERS, type CharSet, type Range } from "./char-set.ts";

export interface State<Target = number> {
  readonly accepts: boolean;
  /** In order, and without overlap. */
  readonly edges: readonly { readonly range: Range; readonly target: Target }[];
}

/** A DFA over code points. It starts in state 0, and has no dead states. It is empty if it accepts no text. */
export type Automaton = readonly State[];

export const MAX_STATES: number = 4_000;

/** Builds an automaton from the states that `start` leads to. States with the same `String()` are merged. */
export function explore<S>(start: S, budget: Budget, expand: (state: S) => State<S>): Automaton {
  const found = [start];
  const numbers = new Map([[String(start), 0]]);
  const numberState = (state: S): number => {
    const key = String(state);
    if (!numbers.has(key)) numbers.set(key, found.push(state) - 1);
    if (found.length > MAX_STATES) throw new TooLarge();
    return numbers.get(key) ?? 0;
  };
  const states: State[] = [];
  for (const state of found) {
    const { accepts, edges } = expand(state);
    budget.spend(edges.length + 1);
    states.push({ accepts, edges: edges.map(({ range, target }) => ({ range, target: numberState(target) })) });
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

export const intersect = (a: Automaton, b: Automaton, budget: Budget): Automaton => product(a, b, budget, true);

export const subtract = (a: Automaton, b: Automaton, budget: Budget): Automaton => product(a, b, budget, false);

export const anyText = (characters: CharSet = ALL_CHARACTERS): Automaton => [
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

export function acceptsText(automaton: Automaton, text: string): boolean {
  let state = automaton[0];
  for (const character of text) {
    const code = character.codePointAt(0) ?? 0;
    state = automaton[state?.edges.find(({ range }) => range[0] <= code && code <= range[1])?.target ?? DEAD];
  }
  return state?.accepts === true;
}

/** Minimizes an acyclic automaton, by merging equal states from the accepting end backwards. */
export function minimize(automaton: Automaton, budget: Budget): Automaton {
  const merged: State[] = [];
  const byContent = new Map<string, number>();
  const numbers: number[] = [];

  function merge({ accepts, edges }: State): number {
    const joined: { range: [number, number]; target: number }[] = [];
    for (const edge of edges) {
      const [last, target] = [joined.at(-1), mergeAt(edge.target)];
      if (last?.target === target && last.range[1] + 1 === edge.range[0]) last.range[1] = edge.range[1];
      else joined.push({ range: [...edge.range], target });
    }
    budget.spend(edges.length + 1);
    const key = JSON.stringify([accepts, joined]);
    if (!byContent.has(key)) byContent.set(key, merged.push({ accepts, edges: joined }) - 1);
    return byContent.get(key) ?? 0;
  }

  function mergeAt(index: number): number {
    numbers[index] ??= merge(automaton[index] as State);
    return numbers[index];
  }

  return automaton.length === 0 ? automaton : explore(mergeAt(0), budget, (number) => merged[number] as State);
}
