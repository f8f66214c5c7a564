import { MAX_DRAFT_TOKENS, type Slice, type StepLimits, type Stepper } from "../stepper.ts";
import type { Job } from "./job.ts";
import { breakEvenChance, type StepCosts } from "./step-costs.ts";

export interface Planned {
  readonly job: Job;
  readonly slice: Slice;
}

/** The first jobs, as many as a step holds. */
function takeWithin(ready: readonly Job[], { slices, paddedTokens = Infinity }: StepLimits): Job[] {
  let longestTokens = 0;
  return ready.slice(0, slices).filter((job, at) => {
    longestTokens = Math.max(longestTokens, job.neededTokens);
    return (at + 1) * longestTokens <= paddedTokens;
  });
}

/**
 * Every streaming reply gets its token, and the step also prefills one chunk. Half of the chunk goes to the oldest
 * prompt, so that none starves. The rest goes to those with the fewest tokens left, so that a long one blocks no other.
 */
export function planStep(
  ready: readonly Job[],
  { chunkTokens, limits }: Pick<Stepper, "chunkTokens" | "limits">,
  costs: StepCosts | undefined,
): Planned[] {
  const taken = takeWithin(ready, limits);
  const decoding = taken.filter((job) => job.isStreaming);
  const shares = new Map(decoding.map((job) => [job, job.pendingTokens]));
  const prefilling = taken.filter((job) => !job.isStreaming).sort((a, b) => a.id - b.id);
  let spareTokens = chunkTokens;
  const grant = (job: Job, mostTokens: number): void => {
    const before = shares.get(job) ?? 0;
    const tokens = Math.min(job.pendingTokens - before, mostTokens);
    if (tokens > 0) shares.set(job, before + tokens);
    spareTokens -= tokens;
  };
  if (prefilling[0] !== undefined) grant(prefilling[0], Math.ceil(chunkTokens / 2));
  for (const job of prefilling.sort((a, b) => a.pendingTokens - b.pendingTokens)) grant(job, spareTokens);

  let spareRows = limits.rows - shares.size;
  return [...shares].map(([job, tokens]) => {
    const leastChance = costs && breakEvenChance(costs, Math.max(decoding.length, 1), job.slot.tokens.length);
    const mayDraft = leastChance !== undefined && tokens === job.pendingTokens;
    const draft = mayDraft ? job.draft(Math.min(MAX_DRAFT_TOKENS, spareRows), leastChance) : [];
    spareRows -= draft.length;
    return { job, slice: job.slice(tokens, draft) };
  });
}
