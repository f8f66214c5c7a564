import type { Budget } from "../refusal.ts";
import { type Automaton, explore, type State } from "./automaton.ts";

/** The same language in the fewest states, for an automaton without loops. States are merged from the texts' ends. */
export function minimal(automaton: Automaton, budget: Budget): Automaton {
  const merged: State[] = [];
  const byContent = new Map<string, number>();
  const numbers: number[] = [];

  function merge({ accepts, edges }: State): number {
    const joined: { range: [number, number]; target: number }[] = [];
    for (const edge of edges) {
      const [last, target] = [joined.at(-1), numberOf(edge.target)];
      if (last?.target === target && last.range[1] + 1 === edge.range[0]) last.range[1] = edge.range[1];
      else joined.push({ range: [...edge.range], target });
    }
    budget.spend(edges.length + 1);
    const key = JSON.stringify([accepts, joined]);
    if (!byContent.has(key)) byContent.set(key, merged.push({ accepts, edges: joined }) - 1);
    return byContent.get(key) ?? 0;
  }

  function numberOf(index: number): number {
    numbers[index] ??= merge(automaton[index] as State);
    return numbers[index];
  }

  return automaton.length === 0 ? automaton : explore(numberOf(0), budget, (number) => merged[number] as State);
}
