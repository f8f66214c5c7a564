import type { Generation } from "../../engine.ts";
import { MAX_REWIND_POINTS, type Stepper } from "../stepper.ts";

/** A slot holds the cache of one sequence. */
export interface Slot {
  readonly index: number;
  /** Exactly the tokens whose keys and values are in the cache. */
  tokens: number[];
  /** Positions at which a later prompt is likely to diverge from these tokens. The most recently added is last. */
  rewindPoints: readonly number[];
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
  readonly rewindPoints: readonly number[];
}

export function sharedLength(a: readonly number[], b: readonly number[]): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length += 1;
  return length;
}

/** The idle slots: free ones before held ones, and the least recently used first. */
export const inEvictionOrder = (slots: readonly Slot[]): Slot[] =>
  slots
    .filter(({ state }) => state !== "busy")
    .sort((a, b) => Number(a.state === "held") - Number(b.state === "held") || a.lastUsed - b.lastUsed);

/**
 * Reuses the longest prefix that any slot of the same owner can resume from. A prompt that extends a slot stays in it.
 * Any other takes its run's slot, so that a run never has two, or else the first in eviction order, so that two
 * conversations with one system prompt do not overwrite each other. `spareTokens` is what the pool has left for idle
 * slots: a source that is longer would be evicted anyway, so the prompt takes that slot.
 */
export function chooseSlot(
  slots: readonly Slot[],
  { prompt, cacheOwner, follows }: Pick<Generation, "prompt" | "cacheOwner"> & { readonly follows?: number },
  stepper: Pick<Stepper, "resumableTokens">,
  spareTokens: number,
): SlotChoice {
  const shared = slots.map((slot) => (slot.owner === cacheOwner ? sharedLength(slot.tokens, prompt) : 0));
  // The last token is always computed, because its logits are not kept.
  const reusable = shared.map((tokens, index) => stepper.resumableTokens(index, Math.min(tokens, prompt.length - 1)));
  const cachedTokens = Math.max(...reusable);
  const sources = slots.filter(({ index }) => cachedTokens > 0 && reusable[index] === cachedTokens);
  const idle = inEvictionOrder(slots);
  const slot =
    idle.find((it) => sources.includes(it) && shared[it.index] === it.tokens.length) ??
    idle.find((it) => sources.includes(it) && it.tokens.length > spareTokens) ??
    idle.find(({ lastJob }) => follows !== undefined && lastJob === follows) ??
    idle[0];
  if (slot === undefined) throw new Error("No slot is idle, though not all are running.");
  const source = sources.includes(slot) ? slot : (sources[0] ?? slot);

  // The next turn of a conversation drops this run's reasoning, and so goes back to the end of its first prompt.
  // Where one prompt has branched off, as after a system prompt, others will.
  const longest = Math.max(...shared);
  const branches =
    longest > 0 && slots.some(({ index, tokens }) => shared[index] === longest && tokens.length > longest);
  const points = new Set([
    ...source.rewindPoints.filter((position) => position <= (shared[source.index] as number)),
    ...(branches ? [longest] : []),
    ...(follows === undefined ? [prompt.length] : []),
  ]);
  return { slot, source, cachedTokens, rewindPoints: [...points].slice(-MAX_REWIND_POINTS) };
}
