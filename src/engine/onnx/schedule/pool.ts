/**
 * Preemption when the cache pool is too small for all jobs. The earliest admitted job has priority, and the pool can
 * hold any one sequence, so that job always proceeds and there is no deadlock.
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
 * Plans how to truncate the caches that no step is about to use, to at most `spareTokens` in all. Idle slots go before
 * those of paused jobs. Each loses its end first, since a prefix is still reusable.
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
