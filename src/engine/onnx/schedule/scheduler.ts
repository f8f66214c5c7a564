import { errorMessage } from "../../../errors.ts";
import type { EngineEvent } from "../../engine.ts";
import type { Sampler } from "../sampling/sampler.ts";
import type { Stepper } from "../stepper.ts";
import { type Drafts, Job, type Submission, type TokenConstraint } from "./job.ts";
import { type Planned, planStep } from "./plan-step.ts";
import { type Cut, neededTokens, pausedJobs, planCuts } from "./pool.ts";
import { chooseSlot, type Slot } from "./slots.ts";
import type { StepCosts } from "./step-costs.ts";
import { type Waiting, WaitingLine } from "./waiting-line.ts";

export type JobEvent =
  | EngineEvent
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
}

/** Jobs join and leave between steps, and each step serves all that have a slot and fit in the pool. */
export class Scheduler {
  readonly #parts: SchedulerParts;
  readonly #slots: readonly Slot[];
  readonly #waiting: WaitingLine = new WaitingLine();
  /** The one that has gone longest without a step comes first. */
  #running: Job[] = [];
  /** The same jobs, in the order of their admission. */
  #admitted: Job[] = [];
  /** Guided jobs that have sampled since the last step. */
  readonly #justAsked: Set<Job> = new Set();
  #clock: number = 0;
  #fatalFailure: JobEvent | undefined;

  constructor(parts: SchedulerParts) {
    this.#parts = parts;
    this.#slots = Array.from({ length: parts.slots }, (_, index) => ({
      index,
      tokens: [],
      rewindPoints: [],
      state: "free",
      lastUsed: 0,
    }));
  }

  get hasWork(): boolean {
    return this.#ready.length > 0 || this.#admissible !== undefined;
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
    const job = this.#running.find((running) => running.id === id);
    if (job === undefined) return;
    job.permit = permit;
    this.#sample(job);
  }

  /** Ends a job that is waiting or running. */
  stop(id: number): void {
    const job = this.#running.find((running) => running.id === id);
    if (job !== undefined) this.#end(job, { type: "done", drafts: job.drafts });
    else if (this.#waiting.remove(id)) this.#parts.report(id, { type: "done" });
  }

  /** Ends a job, and says that no further round will follow it. */
  release(id: number): void {
    this.stop(id);
    for (const slot of this.#slots) if (slot.lastJob === id) slot.state = "free";
  }

  /** Admits what it can, and takes one step. */
  tick(): void {
    for (let next = this.#admissible; next !== undefined; next = this.#admissible) this.#admit(next);
    this.#makeRoom();
    const plan = planStep(this.#ready, this.#parts.stepper, this.#parts.drafting);
    const stepped = plan.map(({ job }) => job);
    this.#running = [...this.#running.filter((job) => !stepped.includes(job)), ...stepped];
    this.#justAsked.clear();
    if (plan.length > 0) this.#step(plan);
  }

  get #paused(): Job[] {
    return pausedJobs(this.#admitted, this.#parts.stepper.poolTokens);
  }

  get #ready(): Job[] {
    const paused = this.#paused;
    return this.#running.filter((job) => !job.awaitsGuide && !paused.includes(job));
  }

  /** What the pool has beyond the needs of all running jobs. It is negative while any is paused. */
  get #spareTokens(): number {
    return this.#parts.stepper.poolTokens - neededTokens(this.#running);
  }

  #makeRoom(): void {
    const paused = this.#paused;
    for (const cut of planCuts(this.#slots, paused, this.#spareTokens + neededTokens(paused))) {
      this.#cut(cut);
      paused.find(({ slot }) => slot === cut.slot)?.dropRows();
    }
  }

  #cut({ slot, tokens }: Cut): void {
    slot.tokens.length = this.#parts.stepper.copyPrefix(slot.index, slot.index, tokens);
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
      const tokens = job.sample(this.#parts.sampler);
      if (tokens.ids.length > 0) this.#parts.report(job.id, { type: "tokens", ...tokens });
    } catch (error) {
      this.#cut({ slot: job.slot, tokens: 0 });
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
    this.#cut({ slot, tokens: 0 });
    try {
      this.#parts.stepper.stepAll([{ slot: slot.index, ids: [0], pastTokens: 0, rows: 1 }]);
    } catch {
      this.#fatalFailure ??= { ...failure, isFatal: true };
    }
    return this.#fatalFailure ?? failure;
  }

  /** A shorter prompt does not overtake one that is waiting for room, which could otherwise starve. */
  get #admissible(): Waiting | undefined {
    const next = this.#running.length < this.#slots.length ? this.#waiting.next(this.#running) : undefined;
    return next !== undefined && next.submission.prompt.length <= this.#spareTokens ? next : undefined;
  }

  #admit({ id, submission }: Waiting): void {
    const { stepper, report, drafting } = this.#parts;
    this.#waiting.remove(id);
    if (this.#fatalFailure !== undefined) {
      report(id, this.#fatalFailure);
      return;
    }
    const { prompt, cacheOwner, follows } = submission;
    const spareTokens = this.#spareTokens - prompt.length;
    const { slot, source, cachedTokens, rewindPoints } = chooseSlot(this.#slots, submission, stepper, spareTokens);
    for (const other of this.#slots) if (other.state === "held" && other.lastJob === follows) other.state = "free";
    // A copy takes its room at once, and its source must stay whole until then.
    const others = this.#slots.filter((other) => other !== slot && other !== source);
    const sourceTokens = source === slot || source.state === "busy" ? 0 : source.tokens.length;
    for (const cut of planCuts(others, [], spareTokens - sourceTokens)) this.#cut(cut);
    try {
      slot.tokens = prompt.slice(0, stepper.copyPrefix(source.index, slot.index, cachedTokens));
    } catch (error) {
      report(id, this.#failure(error, slot));
      return;
    }
    Object.assign(slot, { state: "busy", owner: cacheOwner, lastJob: id, rewindPoints } satisfies Partial<Slot>);
    const job = new Job(id, submission, slot, drafting !== undefined);
    this.#running.push(job);
    this.#admitted.push(job);
    report(id, { type: "admitted", cachedTokens: slot.tokens.length });
  }

  #end(job: Job, event: JobEvent): void {
    this.#running = this.#running.filter((other) => other !== job);
    this.#admitted = this.#admitted.filter((other) => other !== job);
    this.#clock += 1;
    job.slot.state = "held";
    job.slot.lastUsed = this.#clock;
    this.#parts.report(job.id, event);
  }
}
