/** Whose slot is taken, and whose cache is cut. The owner that has most gives way first. */
import type { Job } from "./job.ts";
import { groupByOwner, type Owner, type Slot } from "./slots.ts";

/** A cache that is unused for longer goes first, so that owners who have left do not keep their share. */
export const STALE_MS: number = 300_000;

/** A slot, and how many of its tokens it may keep. */
interface Cut {
  readonly slot: Slot;
  readonly tokens: number;
}

/** Empty and stale slots, then finished runs', then the others. Within each kind, the heaviest owner's go first. */
function inEvictionOrder(victims: readonly Slot[], weigh: (owner: Owner) => number, nowMs: number): Slot[] {
  const isWorthless = ({ tokens, lastUsedMs }: Slot): boolean => tokens.length === 0 || nowMs - lastUsedMs > STALE_MS;
  const kind = (slot: Slot): number => (slot.state !== "free" ? 2 : isWorthless(slot) ? 0 : 1);
  const weight = (slot: Slot): number => (kind(slot) === 0 ? 0 : weigh(slot.owner));
  // The sort is stable, so paused jobs keep the order in which they were given, after their owner's idle slots.
  const lastUsedMs = (slot: Slot): number => (slot.state === "busy" ? Number.MAX_VALUE : slot.lastUsedMs);
  return victims.toSorted((a, b) => kind(a) - kind(b) || weight(b) - weight(a) || lastUsedMs(a) - lastUsedMs(b));
}

const slotsInUse = (slots: readonly Slot[], owner: Owner): Slot[] =>
  slots.filter((slot) => slot.owner === owner && slot.state !== "free");

/** The idle slots that `taker` may have, best first. Another owner's run keeps its slot, unless that owner has more. */
export function listTakeable(slots: readonly Slot[], taker: Owner, nowMs: number): Slot[] {
  const mayTake = ({ state, owner }: Slot): boolean =>
    state === "free" ||
    (state === "held" && (owner === taker || slotsInUse(slots, owner).length > slotsInUse(slots, taker).length));
  // The half breaks a tie against the taker.
  const weigh = (owner: Owner): number =>
    slots.filter((slot) => slot.owner === owner).length + (owner === taker ? 0.5 : 0);
  return inEvictionOrder(slots.filter(mayTake), weigh, nowMs);
}

/**
 * The job that must give up its slot for `taker`, if all are in use and one owner has at least two more. It is the one
 * with the least to compute again, and never its owner's first, which therefore ends. `running` is in order of admission.
 */
export function chooseDisplaced(slots: readonly Slot[], running: readonly Job[], taker: Owner): Job | undefined {
  if (slots.some(({ state }) => state === "free")) return undefined;
  const [most = []] = [...groupByOwner(slots).values()].sort((a, b) => b.length - a.length);
  if (most.length < slotsInUse(slots, taker).length + 2 || most.some(({ state }) => state === "held")) return undefined;
  const later = running.filter(({ slot }) => most.includes(slot)).slice(1);
  return later.reverse().sort((a, b) => a.slot.tokens.length - b.slot.tokens.length)[0];
}

/**
 * Plans how to truncate `victims`, the caches that no step is about to use, to at most `spareTokens` in all. Each loses
 * its end first, since a prefix is still reusable.
 */
export function planCuts(slots: readonly Slot[], victims: readonly Slot[], spareTokens: number, nowMs: number): Cut[] {
  const countTokens = (some: readonly Slot[]): number => some.reduce((sum, { tokens }) => sum + tokens.length, 0);
  let excessTokens = countTokens(victims) - spareTokens;
  if (excessTokens <= 0) return [];
  const weigh = (owner: Owner): number => countTokens(slots.filter((slot) => slot.owner === owner));
  return inEvictionOrder(victims, weigh, nowMs).flatMap((slot) => {
    const cutTokens = Math.min(excessTokens, slot.tokens.length);
    if (cutTokens <= 0) return [];
    excessTokens -= cutTokens;
    return [{ slot, tokens: slot.tokens.length - cutTokens }];
  });
}
