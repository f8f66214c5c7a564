import type { Job, Submission } from "./job.ts";
import type { Claim } from "./pool.ts";
import { groupByOwner, type Owner, sharedLength } from "./slots.ts";

/** Fewer tokens than this are quicker to compute twice than to wait for. */
const LEAST_AWAITED_TOKENS: number = 32;

export interface Waiting extends Claim {
  readonly submission: Submission;
  /** Set if it has been admitted, and has given up its slot to another owner. */
  readonly displaced?: Job;
  /** The prefix length shared with each running job. It is cached, since prompts are long and every step needs it. */
  readonly shared: WeakMap<Job, number>;
}

/** The jobs that have no slot. Each owner's go in order of arrival, but for those that await a prefix. */
export class WaitingLine {
  /** The owner that was served longest ago comes first. */
  readonly #lines: Map<Owner, Waiting[]> = new Map();

  add(id: number, submission: Submission): void {
    const { cacheOwner: owner, prompt } = submission;
    this.#line(owner).push({ id, owner, neededTokens: prompt.length, submission, shared: new WeakMap() });
  }

  /** It goes before its owner's other jobs. */
  putBack(displaced: Job): void {
    const { id, owner, neededTokens, submission } = displaced;
    this.#line(owner).unshift({ id, owner, neededTokens, submission, displaced, shared: new WeakMap() });
  }

  find(id: number): Waiting | undefined {
    return [...this.#lines.values()].flat().find((waiting) => waiting.id === id);
  }

  remove(waiting: Waiting): void {
    const line = this.#line(waiting.owner).filter((other) => other !== waiting);
    this.#lines.delete(waiting.owner);
    if (line.length > 0) this.#lines.set(waiting.owner, line);
  }

  /** Each owner's next job, those with the fewest running first. A job whose prefix is being computed waits, to copy it. */
  listNext(running: readonly Job[]): Waiting[] {
    const byOwner = groupByOwner(running);
    const own = (owner: Owner): Job[] => byOwner.get(owner) ?? [];
    return [...this.#lines]
      .flatMap(([owner, line]) => line.find((next) => own(owner).every((job) => !isWorthAwaiting(job, next))) ?? [])
      .sort((a, b) => own(a.owner).length - own(b.owner).length);
  }

  #line(owner: Owner): Waiting[] {
    const line = this.#lines.get(owner) ?? [];
    this.#lines.set(owner, line);
    return line;
  }
}

function isWorthAwaiting(job: Job, { submission, displaced, shared }: Waiting): boolean {
  if (job.isDecoding || displaced !== undefined || submission.scoresPrompt) return false;
  if (!shared.has(job)) shared.set(job, sharedLength(job.submission.prompt, submission.prompt));
  const tokens = shared.get(job) as number;
  return tokens - job.cachedTokens >= LEAST_AWAITED_TOKENS && tokens > job.slot.tokens.length;
}
