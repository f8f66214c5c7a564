import { MAX_DRAFT_TOKENS, type Slice, type StepLimits, type Stepper } from "../stepper.ts";
import type { Job } from "./job.ts";
import { groupByOwner } from "./slots.ts";
import { breakEvenChance, type StepCosts } from "./step-costs.ts";

export interface Planned {
  readonly job: Job;
  readonly slice: Slice;
}

/** How many tokens each job wants, or gets, in a step. */
type Shares = Map<Job, number>;

/** The first jobs, as many as a step holds. */
function takeWithin(ready: readonly Job[], { slices, paddedTokens = Infinity }: StepLimits): Job[] {
  let longestTokens = 0;
  return ready.slice(0, slices).filter((job, at) => {
    longestTokens = Math.max(longestTokens, job.neededTokens);
    return (at + 1) * longestTokens <= paddedTokens;
  });
}

/** A prompt that is scored needs a row of logits for each token. A step's spare rows are divided equally by owner. */
function listWanted(prefilling: readonly Job[], spareRows: number): Shares {
  const wanted: Shares = new Map(prefilling.map((job) => [job, job.pendingTokens]));
  const scoring = [...groupByOwner(prefilling.filter((job) => job.isScoring)).values()];
  for (const own of scoring) {
    const rows = 1 + Math.floor(spareRows / scoring.length / own.length);
    for (const job of own) wanted.set(job, job.tokensWithin(rows));
  }
  return wanted;
}

/**
 * Divides a chunk equally among the owners, and what one does not want goes to the others. Half of an owner's part goes to
 * its oldest prompt, so that none starves. The rest goes to those with the fewest tokens left, so that a long one blocks no other.
 */
function divideChunk(wanted: Shares, chunkTokens: number): Shares {
  const wantedBy = (jobs: readonly Job[]): number => jobs.reduce((sum, job) => sum + (wanted.get(job) ?? 0), 0);
  const owners = [...groupByOwner([...wanted.keys()]).values()].sort((a, b) => wantedBy(a) - wantedBy(b));
  const shares: Shares = new Map();
  let spareTokens = chunkTokens;
  for (const [at, own] of owners.entries()) {
    let ownTokens = Math.ceil(spareTokens / (owners.length - at));
    const grant = (job: Job, mostTokens: number): void => {
      const before = shares.get(job) ?? 0;
      const tokens = Math.min(wantedBy([job]) - before, mostTokens);
      if (tokens > 0) shares.set(job, before + tokens);
      ownTokens -= tokens;
      spareTokens -= tokens;
    };
    own.sort((a, b) => a.id - b.id);
    grant(own[0] as Job, Math.ceil(ownTokens / 2));
    for (const job of own.sort((a, b) => a.pendingTokens - b.pendingTokens)) grant(job, ownTokens);
  }
  return shares;
}

/** Every streaming reply gets its token, and the step also prefills one chunk. */
export function planStep(
  ready: readonly Job[],
  { chunkTokens, limits }: Pick<Stepper, "chunkTokens" | "limits">,
  costs: StepCosts | undefined,
): Planned[] {
  const taken = takeWithin(ready, limits);
  const decoding = taken.filter((job) => job.isStreaming);
  const prefilling = taken.filter((job) => !job.isStreaming);
  const chunk = divideChunk(listWanted(prefilling, limits.rows - taken.length), chunkTokens);
  const shares = [...decoding.map((job) => [job, job.pendingTokens] as const), ...chunk];

  let spareRows = shares.reduce((rows, [job, tokens]) => rows - job.rowsFor(tokens), limits.rows);
  return shares.map(([job, tokens]) => {
    const leastChance = costs && breakEvenChance(costs, Math.max(decoding.length, 1), job.slot.tokens.length);
    const mayDraft = leastChance !== undefined && tokens === job.pendingTokens;
    const draft = mayDraft ? job.draft(Math.min(MAX_DRAFT_TOKENS, spareRows), leastChance) : [];
    spareRows -= draft.length;
    return { job, slice: job.slice(tokens, draft) };
  });
}

/** The order for the next step, where one cannot hold all jobs: owners take turns, and each owner's jobs do. */
export function takeTurns(jobs: readonly Job[], plan: readonly Planned[]): Job[] {
  const stepped = plan.map(({ job }) => job);
  const owners = new Set(stepped.map(({ owner }) => owner));
  const skipped = jobs.filter((job) => !stepped.includes(job));
  return [...skipped.sort((a, b) => Number(owners.has(a.owner)) - Number(owners.has(b.owner))), ...stepped];
}
