import { messageOf } from "../../errors.ts";
import type { EngineEvent, Generation } from "../engine.ts";
import { adjusted } from "./adjust.ts";
import type { Logits } from "./logits.ts";
import { type Sampler, seededRandom } from "./sampler.ts";
import { chooseSlot, type Slot } from "./slots.ts";

export interface Stepper {
  readonly chunkTokens: number;
  /** Computes `ids` after the slot's first `pastTokens`. The last one's logits are valid until the next step. */
  step(slot: number, ids: readonly number[], pastTokens: number): Logits;
  copyPrefix(from: number, to: number, tokens: number): void;
}

export type JobEvent =
  | EngineEvent
  | { readonly type: "done" }
  /** `isFatal`: no later job can succeed either. */
  | { readonly type: "failed"; readonly reason: string; readonly isFatal: boolean };

/** A guide stays on its own thread. A guided job is told what is allowed, before each token. */
export type Submission = Omit<Generation, "guide"> & { readonly isGuided?: boolean };

interface Job extends Submission {
  readonly id: number;
}

interface Running extends Job {
  readonly slotIndex: number;
  readonly slot: Slot;
  /** The prompt and the output so far. What the slot lacks of it is still to be computed. */
  readonly sequence: number[];
  readonly random: () => number;
  /** How often each id has been sampled. */
  readonly generated: Map<number, number>;
  /** A step and the guide work side by side. Whichever is first leaves its result here. */
  allowed?: Uint32Array;
  logits?: Logits;
}

const isReady = (job: Running): boolean => job.logits === undefined || job.allowed !== undefined;

/** Admits jobs to slots in order of arrival, and gives the admitted ones a step each in turn. */
export class Scheduler {
  readonly #stepper: Stepper;
  readonly #report: (job: number, event: JobEvent) => void;
  readonly #sampler: Pick<Sampler, "pick" | "score">;
  readonly #slots: Slot[];
  readonly #lastJobOf: Map<Slot, number> = new Map();
  #waiting: Job[] = [];
  #running: Running[] = [];
  #clock: number = 0;
  #fatalFailure: JobEvent | undefined;

  constructor(
    stepper: Stepper,
    sampler: Pick<Sampler, "pick" | "score">,
    slotCount: number,
    report: (job: number, event: JobEvent) => void,
  ) {
    this.#stepper = stepper;
    this.#sampler = sampler;
    this.#report = report;
    this.#slots = Array.from({ length: slotCount }, () => ({ tokens: [], state: "free", lastUsed: 0 }));
  }

  get hasWork(): boolean {
    return this.#canAdmit || this.#running.some(isReady);
  }

  submit(id: number, submission: Submission): void {
    this.#waiting.push({ ...submission, id });
  }

  /** Gives a guided job the ids that its next token may have. */
  allow(id: number, allowed: Uint32Array): void {
    const job = this.#running.find((running) => running.id === id);
    if (job !== undefined) job.allowed = allowed;
  }

  /** Ends a job that is waiting or running. */
  stop(id: number): void {
    const running = this.#running.find((job) => job.id === id);
    if (running !== undefined) this.#end(running, { type: "done" });
    if (this.#waiting.some((job) => job.id === id)) this.#report(id, { type: "done" });
    this.#waiting = this.#waiting.filter((job) => job.id !== id);
  }

  /** Ends a job, and says that no further round will follow it. */
  release(id: number): void {
    this.stop(id);
    for (const [slot, job] of this.#lastJobOf) if (job === id) slot.state = "free";
  }

  /** Runs one step at most. */
  tick(): void {
    this.#admit();
    const job = this.#running.find(isReady);
    if (job === undefined) return;
    this.#running.push(...this.#running.splice(this.#running.indexOf(job), 1));
    try {
      this.#advance(job);
    } catch (error) {
      // What a failed step left in the cache is unknown.
      job.slot.tokens = [];
      this.#end(job, this.#failure(error, job.slotIndex));
    }
  }

  /** A lost device fails even the smallest step, which tells it from a step that was too large. The slot must be empty. */
  #failure(error: unknown, slot: number): JobEvent {
    const failure = { type: "failed", reason: messageOf(error), isFatal: false } as const;
    try {
      this.#stepper.step(slot, [0], 0);
    } catch {
      this.#fatalFailure ??= { ...failure, isFatal: true };
    }
    return this.#fatalFailure ?? failure;
  }

  get #canAdmit(): boolean {
    return this.#waiting.length > 0 && this.#running.length < this.#slots.length;
  }

  #admit(): void {
    while (this.#canAdmit) {
      const job = this.#waiting.shift() as Job;
      if (this.#fatalFailure !== undefined) {
        this.#report(job.id, this.#fatalFailure);
        continue;
      }
      const choice = chooseSlot(this.#slots, job.prompt, job.cacheOwner);
      const slot = choice && this.#slots[choice.slot];
      if (choice === undefined || slot === undefined) throw new Error("No slot is idle, though not all are running.");
      try {
        slot.tokens = [];
        if (choice.source !== choice.slot) this.#stepper.copyPrefix(choice.source, choice.slot, choice.cachedTokens);
      } catch (error) {
        this.#report(job.id, this.#failure(error, choice.slot));
        continue;
      }
      slot.tokens = job.prompt.slice(0, choice.cachedTokens);
      slot.state = "busy";
      slot.owner = job.cacheOwner;
      this.#lastJobOf.set(slot, job.id);
      const random = seededRandom(job.sampling.seed);
      this.#running.push({
        ...job,
        slot,
        slotIndex: choice.slot,
        sequence: [...job.prompt],
        random,
        generated: new Map(),
      });
      this.#report(job.id, { type: "admitted", cachedTokens: choice.cachedTokens });
    }
  }

  #advance(job: Running): void {
    const logits = job.logits ?? this.#step(job);
    if (logits === undefined) return;
    if (job.isGuided && job.allowed === undefined) job.logits = logits.slice();
    else this.#sample(job, logits);
  }

  /** Undefined while some of the prompt is still to be computed. */
  #step(job: Running): Logits | undefined {
    const { slot, sequence } = job;
    const chunk = sequence.slice(slot.tokens.length, slot.tokens.length + this.#stepper.chunkTokens);
    const logits = this.#stepper.step(job.slotIndex, chunk, slot.tokens.length);
    slot.tokens.push(...chunk);
    return slot.tokens.length < sequence.length ? undefined : logits;
  }

  #sample(job: Running, logits: Logits): void {
    const { sequence, sampling, generated, topLogprobs } = job;
    const id = this.#sampler.pick(adjusted(logits, sampling, generated, job.allowed), sampling, job.random);
    const scores = topLogprobs === undefined ? undefined : [this.#sampler.score(logits, id, topLogprobs)];
    job.allowed = undefined;
    job.logits = undefined;
    sequence.push(id);
    generated.set(id, (generated.get(id) ?? 0) + 1);
    this.#report(job.id, { type: "tokens", ids: [id], scores });
    if (job.stopIds.includes(id) || sequence.length - job.prompt.length >= job.maxTokens)
      this.#end(job, { type: "done" });
  }

  #end(job: Running, event: JobEvent): void {
    this.#running = this.#running.filter((other) => other !== job);
    this.#clock += 1;
    job.slot.state = "held";
    job.slot.lastUsed = this.#clock;
    this.#report(job.id, event);
  }
}
