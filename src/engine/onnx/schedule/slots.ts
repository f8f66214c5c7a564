import type { Generation } from "../../engine.ts";
import { MAX_REWIND_POINTS, type Stepper } from "../stepper.ts";

/** The key whose run it is. The slots, the pool and each step are shared fairly among owners. */
export type Owner = Generation["cacheOwner"];

/** Both the owners and each one's items keep their order. */
export function groupByOwner<Item extends { readonly owner?: Owner }>(items: readonly Item[]): Map<Owner, Item[]> {
  const groups = new Map<Owner, Item[]>();
  for (const item of items) groups.set(item.owner, [...(groups.get(item.owner) ?? []), item]);
  return groups;
}

/** A slot holds the cache of one sequence. */
export interface Slot {
  readonly index: number;
  /** Exactly the tokens whose keys and values are in the cache. */
  tokens: number[];
  /** Positions at which a later prompt is likely to diverge from these tokens. The most recently added is last. */
  rewindPoints: readonly number[];
  /** `held`: its run is between two rounds, and will want it back. */
  state: "free" | "held" | "busy";
  lastUsedMs: number;
  lastJob?: number;
  owner?: Owner;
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

/** What a job needs of a slot. */
export interface SlotRequest {
  readonly owner: Owner;
  /** The prompt, and the output so far of a job that has lost its slot. */
  readonly sequence: readonly number[];
  /** How much of that may come from a cache. */
  readonly reusableTokens: number;
  /** The job of the same run's last round or choice. */
  readonly follows?: number;
}

/**
 * Reuses the longest prefix that any slot of the same owner can resume from. A prompt that extends a slot stays in it.
 * Any other takes its run's slot, so that a run never has two, or else the first of `idle`, so that two
 * conversations with one system prompt do not overwrite each other. `spareTokens` is what the pool has left for idle
 * slots: a source that is longer would be evicted anyway, so the prompt takes that slot.
 */
export function chooseSlot(
  slots: readonly Slot[],
  idle: readonly Slot[],
  { owner, sequence, reusableTokens, follows }: SlotRequest,
  stepper: Pick<Stepper, "resumableTokens">,
  spareTokens: number,
): SlotChoice {
  const shared = slots.map((slot) => (slot.owner === owner ? sharedLength(slot.tokens, sequence) : 0));
  const reusable = shared.map((tokens, index) => stepper.resumableTokens(index, Math.min(tokens, reusableTokens)));
  const cachedTokens = Math.max(...reusable);
  const sources = slots.filter(({ index }) => cachedTokens > 0 && reusable[index] === cachedTokens);
  const slot =
    idle.find((it) => sources.includes(it) && shared[it.index] === it.tokens.length) ??
    idle.find((it) => sources.includes(it) && it.tokens.length > spareTokens) ??
    idle.find(({ lastJob }) => follows !== undefined && lastJob === follows) ??
    idle[0];
  if (slot === undefined) throw new Error("A job was admitted, though no slot is idle.");
  const source = sources.includes(slot) ? slot : (sources[0] ?? slot);

  // The next turn of a conversation drops this run's reasoning, and so goes back to the end of its first prompt.
  // Where one prompt has branched off, as after a system prompt, others will.
  const longest = Math.max(...shared);
  const branches =
    longest > 0 && slots.some(({ index, tokens }) => shared[index] === longest && tokens.length > longest);
  const points = new Set([
    ...source.rewindPoints.filter((position) => position <= (shared[source.index] as number)),
    ...(branches ? [longest] : []),
    ...(follows === undefined ? [sequence.length] : []),
  ]);
  return { slot, source, cachedTokens, rewindPoints: [...points].slice(-MAX_REWIND_POINTS) };
}
