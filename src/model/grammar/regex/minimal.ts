import type { Budget } from "../refusal.ts";
import { type Automaton, explore, type State } from "./automaton.ts";

/** The same language in the fewest states. Moore's method takes a pass for each character, so it is for short texts. */
export function minimal(automaton: Automaton, budget: Budget): Automaton {
  let classes = automaton.map(() => 0);

  /** With each target's class in its place, and neighbours of one class joined. */
  function byClass({ accepts, edges }: State): State {
    const joined: { range: [number, number]; target: number }[] = [];
    for (const { range, target } of edges) {
      const last = joined.at(-1);
      if (last !== undefined && last.target === classes[target] && last.range[1] + 1 === range[0])
        last.range[1] = range[1];
      else joined.push({ range: [...range], target: classes[target] ?? 0 });
    }
    budget.spend(edges.length + 1);
    return { accepts, edges: joined };
  }

  for (let count = 1; ; ) {
    const numbers = new Map<string, number>();
    const states = automaton.map(byClass);
    const finer = states.map((state) => {
      const key = JSON.stringify(state);
      if (!numbers.has(key)) numbers.set(key, numbers.size);
      return numbers.get(key) ?? 0;
    });
    if (numbers.size === 0) return automaton;
    if (numbers.size === count) return explore(0, budget, (number) => states[classes.indexOf(number)] as State);
    [classes, count] = [finer, numbers.size];
  }
}
