export interface Need {
  readonly name: string;
  readonly needs: readonly string[];
}

/** Computes a fixed point: a name is reached once all the needs of one of its entries are. */
export function findReachable(entries: readonly Need[]): Set<string> {
  const waiting = new Map<string, { readonly name: string; missing: number }[]>();
  const names = new Set<string>();
  for (const { name, needs } of entries) {
    const waiter = { name, missing: needs.length };
    if (needs.length === 0) names.add(name);
    for (const need of needs) waiting.get(need)?.push(waiter) ?? waiting.set(need, [waiter]);
  }
  for (const name of names)
    for (const waiter of waiting.get(name) ?? []) if (--waiter.missing === 0) names.add(waiter.name);
  return names;
}
