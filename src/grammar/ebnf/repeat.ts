import type { Rules, Sequence, Term } from "./rules.ts";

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
