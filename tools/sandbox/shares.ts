/** Which key has the most of something that all keys share. */

/** The name of an API key. Null on a server that has no keys. */
export type KeyName = string | null;

/** The items of the key whose items weigh most, in their order. Of equal keys, it is the one that comes first. */
export function filterHeaviestKey<Item extends { readonly key: KeyName }>(
  items: readonly Item[],
  weigh: (item: Item) => number,
): Item[] {
  const weights = new Map<KeyName, number>();
  for (const item of items) weights.set(item.key, (weights.get(item.key) ?? 0) + weigh(item));
  const most = Math.max(...weights.values());
  const heaviest = items.find(({ key }) => weights.get(key) === most);
  return items.filter(({ key }) => key === heaviest?.key);
}
