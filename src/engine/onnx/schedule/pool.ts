/** Which jobs go on when the cache pool is too small for all. The pool can hold any one sequence, so one always does. */
import { groupByOwner, type Owner } from "./slots.ts";

/** A job waits this many steps for other owners' jobs, and then goes before them. */
export const OVERDUE_STEPS: number = 1024;

/** What a job, running or waiting, asks of the pool. */
export interface Claim {
  readonly id: number;
  readonly owner: Owner;
  readonly neededTokens: number;
}

export const neededTokens = (claims: readonly Claim[]): number =>
  claims.reduce((sum, claim) => sum + claim.neededTokens, 0);

/**
 * Each owner with a job has an equal share of the pool. Jobs within their owner's share go first, and they all fit.
 * The others use what is left, in order of admission.
 */
export class PoolShares {
  readonly #poolTokens: number;
  /** By job: its steps without room, less its steps with room, since it spends those on computing what it lost. */
  readonly #waitedSteps: Map<number, number> = new Map();

  constructor(poolTokens: number) {
    this.#poolTokens = poolTokens;
  }

  /** The claims that must wait for room. Both lists are in order of admission, and no claim passes one of its owner. */
  findPaused<Each extends Claim>(claims: readonly Each[]): Each[] {
    if (neededTokens(claims) <= this.#poolTokens) return [];
    const pausedOwners = new Set<Owner>();
    const served = new Set<Each>();
    let spareTokens = this.#poolTokens;
    for (const claim of this.#byPriority(claims)) {
      if (claim.neededTokens > spareTokens) pausedOwners.add(claim.owner);
      if (pausedOwners.has(claim.owner)) continue;
      spareTokens -= claim.neededTokens;
      served.add(claim);
    }
    return claims.filter((claim) => !served.has(claim));
  }

  /** Called at each step for each owner's first job, so that a stream of small jobs cannot starve a large one. */
  countStep({ id }: Claim, hasRoom: boolean): void {
    const steps = this.#waitedSteps.get(id) ?? 0;
    if (steps < OVERDUE_STEPS) this.#waitedSteps.set(id, Math.max(steps + (hasRoom ? -1 : 1), 0));
  }

  forget(id: number): void {
    this.#waitedSteps.delete(id);
  }

  #byPriority<Each extends Claim>(claims: readonly Each[]): Each[] {
    const byOwner = groupByOwner(claims);
    const shareTokens = this.#poolTokens / byOwner.size;
    const overdue = new Set<Each>();
    const withinShare = new Set<Each>();
    for (const own of byOwner.values()) {
      let tokens = 0;
      for (const claim of own) {
        if (tokens === 0 && this.#waitedSteps.get(claim.id) === OVERDUE_STEPS) overdue.add(claim);
        tokens += claim.neededTokens;
        if (tokens <= shareTokens) withinShare.add(claim);
      }
    }
    const rank = (claim: Each): number => (overdue.has(claim) ? 0 : withinShare.has(claim) ? 1 : 2);
    return claims.toSorted((a, b) => rank(a) - rank(b));
  }
}
