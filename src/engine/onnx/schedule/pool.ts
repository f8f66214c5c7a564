/**
 * Who gets the cache pool when it is too small for all. The job admitted first comes first, and the pool holds any one
 * sequence, so that job can always go on: there is no deadlock.
 */
import type { Job } from "./job.ts";
import { inEvictionOrder, type Slot } from "./slots.ts";

/** A slot, and how many of its tokens it may keep. */
export interface Cut {
  readonly slot: Slot;
  readonly tokens: number;
}

export const neededTokens = (jobs: readonly Job[]): number => jobs.reduce((sum, job) => sum + job.neededTokens, 0);

/** The jobs that must pause, since they do not fit beside those admitted before them. Both lists are in that order. */
export function pausedJobs(jobs: readonly Job[], poolTokens: number): Job[] {
  let tokens = 0;
  return jobs.filter((job) => {
    tokens += job.neededTokens;
    return tokens > poolTokens;
  });
}

/**
 * Cuts the caches that no step is about to use, until they take at most `spareTokens`. Idle ones go before those of
 * paused jobs. Each loses its end first, since its beginning is of use without it.
 */
export function planCuts(slots: readonly Slot[], paused: readonly Job[], spareTokens: number): Cut[] {
  const victims = [...inEvictionOrder(slots), ...paused.map(({ slot }) => slot).reverse()];
  let excessTokens = victims.reduce((sum, { tokens }) => sum + tokens.length, 0) - spareTokens;
  return victims.flatMap((slot) => {
    const cutTokens = Math.min(excessTokens, slot.tokens.length);
    if (cutTokens <= 0) return [];
    excessTokens -= cutTokens;
    return [{ slot, tokens: slot.tokens.length - cutTokens }];
  });
}
