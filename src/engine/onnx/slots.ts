/** A slot holds the cache of one sequence. */
export interface Slot {
  /** Exactly the tokens whose keys and values are in the cache. */
  tokens: number[];
  /** `held`: its run is between two rounds, and will want it back. */
  state: "free" | "held" | "busy";
  lastUsed: number;
  owner?: string | null;
}

export interface SlotChoice {
  readonly slot: number;
  /** The slot that has the prefix. When it is another one, the prefix is copied over. */
  readonly source: number;
  readonly cachedTokens: number;
}

function sharedLength(a: readonly number[], b: readonly number[]): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length += 1;
  return length;
}

/**
 * Reuses the longest prefix that any slot of the same owner has. A prompt that extends a slot goes on in it; any other takes the slot
 * that is least likely to be missed, so two conversations with one system prompt do not overwrite each other.
 */
export function chooseSlot(
  slots: readonly Slot[],
  prompt: readonly number[],
  owner: Slot["owner"],
): SlotChoice | undefined {
  const views = slots.map((slot, index) => ({
    ...slot,
    index,
    shared: slot.owner === owner ? sharedLength(slot.tokens, prompt) : 0,
  }));
  const idle = views.filter((view) => view.state !== "busy");
  const longest = Math.max(...views.map((view) => view.shared));
  const target =
    idle.find((view) => view.shared === longest && longest > 0 && view.shared === view.tokens.length) ??
    idle.toSorted((a, b) => Number(a.state === "held") - Number(b.state === "held") || a.lastUsed - b.lastUsed)[0];
  if (target === undefined) return undefined;
  const source = target.shared === longest ? target.index : views.findIndex((view) => view.shared === longest);
  // The last token is always computed, because its logits are not kept.
  return { slot: target.index, source, cachedTokens: Math.min(longest, prompt.length - 1) };
}
