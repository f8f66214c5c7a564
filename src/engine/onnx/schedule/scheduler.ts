import { errorMessage } from "../../../errors.ts";
import type { EngineEvent } from "../../engine.ts";
import type { Sampler } from "../sampling/sampler.ts";
import type { Stepper } from "../stepper.ts";
import { type Drafts, Job, type Submission, type TokenConstraint } from "./job.ts";
import { type Planned, planStep, takeTurns } from "./plan-step.ts";
import { neededTokens, PoolShares } from "./pool.ts";
import { type Entrant, SlotTable } from "./slot-table.ts";
import { groupByOwner, type Slot } from "./slots.ts";
import type { StepCosts } from "./step-costs.ts";
import { type Waiting, WaitingLine } from "./waiting-line.ts";

export type JobEvent =
  | EngineEvent
  /** It has given up its slot to another owner's job, or has one again. */
  | { readonly type: "displaced" }
  | { readonly type: "resumed" }
  | { readonly type: "done"; readonly drafts?: Drafts }
  /** `isFatal`: no later job can succeed either. */
  | { readonly type: "failed"; readonly reason: string; readonly isFatal: boolean };

export interface SchedulerParts {
  readonly stepper: Stepper;
  readonly sampler: Pick<Sampler, "pick" | "score">;
  readonly slots: number;
  /** Without it, nothing is drafted. */
  readonly drafting?: StepCosts;
  report(job: number, event: JobEvent): void;
  nowMs?(): number;
}

/** Jobs join and leave between steps, and each step serves all that have a slot and fit in the pool. */
export class Scheduler {
  readonly #parts: SchedulerParts;
  readonly #slots: SlotTable;
  readonly #waiting: WaitingLine = new WaitingLine();
  readonly #pool: PoolShares;
  /** In the order of their turns. */
  #running: Job[] = [];
  /** The same jobs, in the order of their admission. */
  #admitted: Job[] = [];
  /** Guided jobs that have sampled since the last step. */
  readonly #justAsked: Set<Job> = new Set();
  #fatalFailure: JobEvent | undefined;

  constructor(parts: SchedulerParts) {
    this.#parts = parts;
    this.#pool = new PoolShares(parts.stepper.poolTokens);
    this.#slots = new SlotTable(parts.slots, parts.stepper, parts.nowMs ?? (() => performance.now()));
  }

  get hasWork(): boolean {
    return this.#ready.length > 0 || this.#findEntrant() !== undefined;
  }

  /** A step taken now would leave behind a job whose guide is about to answer. */
  get expectsGuide(): boolean {
    return this.#running.some((job) => job.awaitsGuide && this.#justAsked.has(job));
  }

  submit(id: number, submission: Submission): void {
    this.#waiting.add(id, submission);
  }

  /** Gives a guided job the ids that its next token may have. */
  allow(id: number, permit: TokenConstraint): void {
    const job = this.#running.find((running) => running.id === id) ?? this.#waiting.find(id)?.displaced;
    if (job === undefined) return;
    job.permit = permit;
    this.#sample(job);
  }

  /** Ends a job that is waiting or running. */
  stop(id: number): void {
    const job = this.#running.find((running) => running.id === id);
    if (job !== undefined) this.#end(job, { type: "done", drafts: job.drafts });
    const waiting = this.#waiting.find(id);
    if (waiting === undefined) return;
    this.#waiting.remove(waiting);
    this.#reportEnd(id, { type: "done", drafts: waiting.displaced?.drafts });
  }

  /** Ends a job, and says that no further round will follow it. */
  release(id: number): void {
    this.stop(id);
    this.#slots.release(id);
  }

  /** Admits what it can, and takes one step. */
  tick(): void {
    for (let next = this.#findEntrant(); next !== undefined; next = this.#findEntrant()) this.#admit(next);
    this.#countWaits();
    const paused = this.#paused;
    this.#slots.makeRoom(paused, this.#spareTokens(paused));
    const plan = planStep(this.#ready, this.#parts.stepper, this.#parts.drafting);
    this.#running = takeTurns(this.#running, plan);
    this.#justAsked.clear();
    if (plan.length > 0) this.#step(plan);
  }

  get #paused(): Job[] {
    return this.#pool.findPaused(this.#admitted);
  }

  get #ready(): Job[] {
    const paused = this.#paused;
    return this.#running.filter((job) => !job.awaitsGuide && !paused.includes(job));
  }

  /** What the pool has beyond the needs of the jobs that go on. */
  #spareTokens(paused: readonly Job[]): number {
    return this.#parts.stepper.poolTokens - neededTokens(this.#admitted) + neededTokens(paused);
  }

  #hasRoom(waiting: Waiting, without?: Job): boolean {
    const claims = [...this.#admitted.filter((job) => job !== without), waiting];
    return !this.#pool.findPaused(claims).includes(waiting);
  }

  #countWaits(): void {
    const paused = this.#paused;
    const byOwner = groupByOwner(this.#admitted);
    for (const [first] of byOwner.values()) this.#pool.countStep(first as Job, !paused.includes(first as Job));
    for (const waiting of this.#waiting.listNext(this.#running))
      if (!byOwner.has(waiting.owner)) this.#pool.countStep(waiting, this.#hasRoom(waiting));
  }

  #step(plan: readonly Planned[]): void {
    try {
      const rows = this.#parts.stepper.stepAll(plan.map(({ slice }) => slice));
      for (const [at, { job, slice }] of plan.entries()) job.computed(slice, rows[at] ?? []);
    } catch (error) {
      // A step writes nothing before its slices, so each can be tried again alone, and only the one at fault fails.
      if (plan.length > 1) for (const planned of plan) this.#step([planned]);
      else this.#fail((plan[0] as Planned).job, error);
      return;
    }
    for (const { job } of plan) {
      const progress = job.takeProgress();
      if (progress !== undefined) this.#parts.report(job.id, progress);
      this.#sample(job);
    }
  }

  #sample(job: Job): void {
    try {
      const scores = job.scorePrompt(this.#parts.sampler);
      if (scores.length > 0) this.#parts.report(job.id, { type: "promptScores", scores });
      const tokens = job.sample(this.#parts.sampler);
      if (tokens.ids.length > 0) this.#parts.report(job.id, { type: "tokens", ...tokens });
    } catch (error) {
      this.#slots.cut(job.slot, 0);
      this.#end(job, { type: "failed", reason: errorMessage(error), isFatal: false });
      return;
    }
    if (job.isFinished) this.#end(job, { type: "done", drafts: job.drafts });
    else this.#justAsked.add(job);
  }

  #fail(job: Job, error: unknown): void {
    this.#end(job, this.#failure(error, job.slot));
  }

  /** A lost device fails even a one-token step, which distinguishes it from a step that was too large. */
  #failure(error: unknown, slot: Slot): JobEvent {
    const failure = { type: "failed", reason: errorMessage(error), isFatal: false } as const;
    // What a failed step left in the cache is unknown.
    this.#slots.cut(slot, 0);
    try {
      this.#parts.stepper.stepAll([{ slot: slot.index, ids: [0], pastTokens: 0, rows: 1 }]);
    } catch {
      this.#fatalFailure ??= { ...failure, isFatal: true };
    }
    return this.#fatalFailure ?? failure;
  }

  /** A shorter prompt does not overtake one of its owner that is waiting for room, which could otherwise starve. */
  #findEntrant(): Entrant | undefined {
    for (const waiting of this.#waiting.listNext(this.#running)) {
      const entrant = this.#slots.findEntry(waiting, this.#admitted);
      if (entrant !== undefined && this.#hasRoom(waiting, entrant.displaces)) return entrant;
    }
    return undefined;
  }

  #admit({ waiting, displaces }: Entrant): void {
    const { id, submission, displaced } = waiting;
    this.#waiting.remove(waiting);
    if (this.#fatalFailure !== undefined) {
      this.#reportEnd(id, this.#fatalFailure);
      return;
    }
    if (displaces !== undefined) this.#displace(displaces);
    const pausing = this.#pool.findPaused([...this.#admitted, waiting]);
    const paused = this.#admitted.filter((job) => pausing.includes(job));
    const choice = this.#slots.reserve(waiting, paused, this.#spareTokens(paused) - waiting.neededTokens);
    const { slot } = choice;
    try {
      this.#slots.occupy(choice, waiting);
    } catch (error) {
      this.#reportEnd(id, this.#failure(error, slot));
      return;
    }
    const job = displaced ?? new Job(id, submission, slot, this.#parts.drafting !== undefined);
    job.slot = slot;
    this.#running.push(job);
    this.#admitted.push(job);
    this.#parts.report(id, displaced ? { type: "resumed" } : { type: "admitted", cachedTokens: slot.tokens.length });
  }

  /** The job keeps its output and its random numbers, and later computes again what it does not find cached. */
  #displace(job: Job): void {
    this.#remove(job);
    this.#slots.release(job.id);
    job.dropRows();
    this.#waiting.putBack(job);
    this.#parts.report(job.id, { type: "displaced" });
  }

  #end(job: Job, event: JobEvent): void {
    this.#remove(job);
    this.#slots.hold(job.slot);
    this.#reportEnd(job.id, event);
  }

  #remove(job: Job): void {
    this.#running = this.#running.filter((other) => other !== job);
    this.#admitted = this.#admitted.filter((other) => other !== job);
  }

  #reportEnd(id: number, event: JobEvent): void {
    this.#pool.forget(id);
    this.#parts.report(id, event);
  }
}
