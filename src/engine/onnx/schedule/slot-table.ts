import type { Stepper } from "../stepper.ts";
import { chooseDisplaced, listTakeable, planCuts } from "./eviction.ts";
import { type Job, requestSlot } from "./job.ts";
import { chooseSlot, type Slot, type SlotChoice } from "./slots.ts";
import type { Waiting } from "./waiting-line.ts";

/** A job that can have a slot now, and the job that gives it up, if one must. */
export interface Entrant {
  readonly waiting: Waiting;
  readonly displaces: Job | undefined;
}

const isHeldFor = ({ state, lastJob }: Slot, { submission }: Waiting): boolean =>
  state === "held" && lastJob === submission.follows;

/** The slots, kept in step with the device's cache. */
export class SlotTable {
  readonly #slots: readonly Slot[];
  readonly #stepper: Stepper;
  readonly #nowMs: () => number;

  constructor(slots: number, stepper: Stepper, nowMs: () => number) {
    this.#stepper = stepper;
    this.#nowMs = nowMs;
    this.#slots = Array.from({ length: slots }, (_, index) => ({
      index,
      tokens: [],
      rewindPoints: [],
      state: "free",
      lastUsedMs: 0,
    }));
  }

  /** Undefined if the job must wait for a slot. `admitted` is in order of admission. */
  findEntry(waiting: Waiting, admitted: readonly Job[]): Entrant | undefined {
    const slots = this.#slots;
    const hasSlot = slots.some((slot) => isHeldFor(slot, waiting));
    const displaces = hasSlot ? undefined : chooseDisplaced(slots, admitted, waiting.owner);
    if (displaces === undefined && listTakeable(slots, waiting.owner, this.#nowMs()).length === 0) return undefined;
    return { waiting, displaces };
  }

  /** Chooses a job's slot, and cuts idle and paused caches to the `spareTokens` that the pool has beside the job. */
  reserve(waiting: Waiting, paused: readonly Job[], spareTokens: number): SlotChoice {
    const request = waiting.displaced?.slotRequest ?? requestSlot(waiting.submission);
    const idle = listTakeable(this.#slots, waiting.owner, this.#nowMs());
    const choice = chooseSlot(this.#slots, idle, request, this.#stepper, spareTokens);
    const { slot, source } = choice;
    for (const other of this.#slots) if (isHeldFor(other, waiting)) other.state = "free";
    // A copy takes its room at once, and its source must stay whole until then.
    const sourceTokens = source === slot || source.state === "busy" ? 0 : source.tokens.length;
    this.makeRoom(paused, spareTokens - sourceTokens, [slot, source]);
    return choice;
  }

  /** Gives the chosen slot its prefix, and to the job. Throws if the device fails to copy. */
  occupy({ slot, source, cachedTokens, rewindPoints }: SlotChoice, { id, owner, displaced }: Waiting): void {
    slot.tokens = source.tokens.slice(0, this.#stepper.copyPrefix(source.index, slot.index, cachedTokens));
    slot.rewindPoints = displaced?.rewindPoints ?? rewindPoints;
    Object.assign(slot, { state: "busy", owner, lastJob: id } satisfies Partial<Slot>);
  }

  /** Keeps the slot for the next round of the job's run. */
  hold(slot: Slot): void {
    slot.state = "held";
    slot.lastUsedMs = this.#nowMs();
  }

  /** Frees the job's slot, if it still has one. Its cache stays until the room is needed. */
  release(job: number): void {
    const slot = this.#slots.find(({ lastJob }) => lastJob === job);
    if (slot === undefined) return;
    Object.assign(slot, { state: "free", lastJob: undefined, lastUsedMs: this.#nowMs() } satisfies Partial<Slot>);
  }

  /** Cuts the caches of idle slots and paused jobs to `spareTokens` in all. Those in `kept` stay whole, and do not count. */
  makeRoom(paused: readonly Job[], spareTokens: number, kept: readonly Slot[] = []): void {
    const idle = this.#slots.filter((slot) => slot.state !== "busy" && !kept.includes(slot));
    const victims = [...idle, ...paused.map(({ slot }) => slot).reverse()];
    for (const { slot, tokens } of planCuts(this.#slots, victims, spareTokens, this.#nowMs())) {
      this.cut(slot, tokens);
      paused.find((job) => job.slot === slot)?.dropRows();
    }
  }

  cut(slot: Slot, tokens: number): void {
    slot.tokens.length = this.#stepper.copyPrefix(slot.index, slot.index, tokens);
  }
}
