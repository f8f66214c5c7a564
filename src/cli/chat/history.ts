/** What is sent of a saved conversation. Its file keeps all items, also those that a compaction stands for. */
import type { Items, SavedChat } from "./saved.ts";

type Exchanges = SavedChat["exchanges"];

/** From the latest compaction on. */
export function listHistory(exchanges: Exchanges): Items {
  const all = exchanges.flatMap(({ items }) => items);
  const latestCompaction = all.findLastIndex(({ type }) => type === "compaction");
  return all.slice(Math.max(latestCompaction, 0));
}

/** Removes what only one data folder and key can read: compactions, and encrypted reasoning. False if there was none. */
export function dropEncrypted(exchanges: Exchanges): boolean {
  const hasAny = exchanges.some(({ items }) => items.some((it) => "encrypted_content" in it && it.encrypted_content));
  for (const exchange of exchanges)
    exchange.items = exchange.items
      .filter(({ type }) => type !== "compaction" && type !== "compaction_trigger")
      .map((item) => (item.type === "reasoning" ? { ...item, encrypted_content: undefined } : item));
  return hasAny;
}
