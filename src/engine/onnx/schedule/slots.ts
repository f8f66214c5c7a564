/** A slot holds the cache of one sequence. */
export interface Slot {
  readonly index: number;
  /** Exactly the tokens whose keys and values are in the cache. */
  tokens: number[];
  /** `held`: its run is between two rounds, and will want it back. */
  state: "free" | "held" | "busy";
  lastUsed: number;
  lastJob?: number;
  owner?: string | null;
}

export interface SlotChoice {
  readonly slot: Slot;
  /** The slot that has the prefix. When it is another one, the prefix is copied over. */
  readonly source: Slot;
  readonly cachedTokens: number;
}

export function sharedLength(a: readonly number[], b: readonly number[]): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length += 1;
  return length;
}

/**
 * Reuses the longest prefix that any slot of the same owner has. A prompt that extends a slot goes on in it. Any other
 * takes the slot that its run has, so that a run never has two, or else the one that is least likely to be missed, so that
 * two conversations with one system prompt do not overwrite each other.
 */
export function chooseSlot(
  slots: readonly Slot[],
  prompt: readonly number[],
  owner: Slot["owner"],
  follows: Slot["lastJob"],
): SlotChoice {
  const shared = slots.map((slot) => (slot.owner === owner ? sharedLength(slot.tokens, prompt) : 0));
  const longest = Math.max(...shared);
  const idle = slots.filter(({ state }) => state !== "busy");
  const slot =
    idle.find(({ index, tokens }) => longest > 0 && shared[index] === longest && tokens.length === longest) ??
    idle.find(({ lastJob }) => follows !== undefined && lastJob === follows) ??
    idle.sort((a, b) => Number(a.state === "held") - Number(b.state === "held") || a.lastUsed - b.lastUsed)[0];
  if (slot === undefined) throw new Error("No slot is idle, though not all are running.");
  const source = shared[slot.index] === longest ? slot : (slots[shared.indexOf(longest)] as Slot);
  // The last token is always computed, because its logits are not kept.
  return { slot, source, cachedTokens: Math.min(longest, prompt.length - 1) };
}
