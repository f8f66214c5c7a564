/** For work that fails only where there is nothing to find: a path that is missing, text that does not parse. */
export function orUndefined<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
