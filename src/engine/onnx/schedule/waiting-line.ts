import type { Job, Submission } from "./job.ts";
import { sharedLength } from "./slots.ts";

/** Fewer tokens than this are quicker to compute twice than to wait for. */
const LEAST_AWAITED_TOKENS: number = 32;

type Owner = Submission["cacheOwner"];

export interface Waiting {
  readonly id: number;
  readonly submission: Submission;
  /** The prefix length shared with each running job. It is cached, since prompts are long and every step needs it. */
  readonly shared: WeakMap<Job, number>;
}

/** The jobs that have no slot yet. Each owner's go in order of arrival, but for those that await a prefix. */
export class WaitingLine {
  /** The owner that was served longest ago comes first. */
  readonly #lines: Map<Owner, Waiting[]> = new Map();

  add(id: number, submission: Submission): void {
    const line = this.#lines.get(submission.cacheOwner) ?? [];
    line.push({ id, submission, shared: new WeakMap() });
    this.#lines.set(submission.cacheOwner, line);
  }

  /** False if it was not waiting. */
  remove(id: number): boolean {
    for (const [owner, line] of this.#lines) {
      const at = line.findIndex((waiting) => waiting.id === id);
      if (at < 0) continue;
      line.splice(at, 1);
      this.#lines.delete(owner);
      if (line.length > 0) this.#lines.set(owner, line);
      return true;
    }
    return false;
  }

  /** The next job of the owner with the fewest slots. A job whose prefix is being computed waits, to copy it. */
  next(running: readonly Job[]): Waiting | undefined {
    let best: { waiting: Waiting; slots: number } | undefined;
    for (const [owner, line] of this.#lines) {
      const own = running.filter(({ submission }) => submission.cacheOwner === owner);
      if (best !== undefined && best.slots <= own.length) continue;
      const waiting = line.find((candidate) => own.every((job) => !isWorthAwaiting(job, candidate)));
      if (waiting !== undefined) best = { waiting, slots: own.length };
    }
    return best?.waiting;
  }
}

function isWorthAwaiting(job: Job, { submission, shared }: Waiting): boolean {
  if (job.isDecoding) return false;
  if (!shared.has(job)) shared.set(job, sharedLength(job.submission.prompt, submission.prompt));
  const tokens = shared.get(job) as number;
  return tokens - job.cachedTokens >= LEAST_AWAITED_TOKENS && tokens > job.slot.tokens.length;
}
