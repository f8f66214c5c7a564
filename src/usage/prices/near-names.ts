import { areOtherModels, modelKey } from "../../model-names.ts";

const MOST_SUGGESTED: number = 5;
const LEAST_SIMILARITY: number = 0.6;

function listLetterPairs(name: string): Set<string> {
  const letters = modelKey(name).replace(/[^a-z\d]/g, "");
  return new Set(Array.from(letters.slice(1), (_, index) => letters.slice(index, index + 2)));
}

/** The closest first, by Dice's coefficient. Unlike an edit distance, it forgives a provider's prefix or a date. */
export function findNearNames(wanted: string, names: readonly string[]): string[] {
  const pairs = listLetterPairs(wanted);
  const scored = [...new Set(names)].map((name) => {
    const others = listLetterPairs(name);
    const shared = [...others].filter((pair) => pairs.has(pair)).length;
    return { name, similarity: (2 * shared) / (pairs.size + others.size) };
  });
  return scored
    .filter(({ name, similarity }) => similarity >= LEAST_SIMILARITY && !areOtherModels(wanted, name))
    .sort((a, b) => b.similarity - a.similarity)
    .slice(0, MOST_SUGGESTED)
    .map(({ name }) => name);
}
