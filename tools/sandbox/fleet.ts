import type { Launcher } from "./guest.ts";
import { sum } from "./process-tree.ts";
import { Sandbox } from "./sandbox.ts";

/** The share of the budget that paused sandboxes may hold. The most recently used one is always kept. */
const RESTING_SHARE: number = 1 / 3;
/** The share of the budget that active sandboxes may hold before a new one waits. The rest is room for them to grow. */
const ADMITTED_SHARE: number = 2 / 3;

const countBytes = (sandboxes: Iterable<Sandbox>): number => sum([...sandboxes].map(({ heldBytes }) => heldBytes));
const filterAlive = (sandboxes: Iterable<Sandbox>): Sandbox[] => [...sandboxes].filter(({ isAlive }) => isAlive);

/** All of a tool's sandboxes, whether spare, in use or paused ("resting"), and their shared memory budget. */
export class Fleet {
  readonly #budgetBytes: number;
  readonly #onChange: () => void;
  /** Includes those that were killed and have not exited yet. */
  readonly #all: Set<Sandbox> = new Set();
  readonly #starting: Set<Sandbox> = new Set();
  readonly #spares: Set<Sandbox> = new Set();
  /** The one that has rested longest is first. */
  readonly #resting: Set<Sandbox> = new Set();

  /** `onChange` is called when there may be room for another. */
  constructor(budgetBytes: number, onChange: () => void) {
    this.#budgetBytes = budgetBytes;
    this.#onChange = onChange;
  }

  get spares(): Sandbox[] {
    return filterAlive(this.#spares);
  }

  /** Gives a spare, or starts a sandbox. Undefined while there is no memory or no core to start one with. */
  take(launcher: Launcher): Sandbox | undefined {
    const { startBytes, startsAtOnce = Number.POSITIVE_INFINITY } = launcher;
    const inUse = this.#listInUse();
    if (inUse.length > 0 && countBytes(inUse) + startBytes > ADMITTED_SHARE * this.#budgetBytes) return undefined;
    const [spare] = this.spares;
    if (spare !== undefined) {
      this.#spares.delete(spare);
      return spare;
    }
    if (this.#starting.size >= startsAtOnce) return undefined;
    this.#endIdle(this.#budgetBytes - startBytes);
    return this.#hasRoom(startBytes) ? this.#start(launcher) : undefined;
  }

  /** Returns whether it started one. A spare never evicts a sandbox, nor starts while another is starting. */
  startSpare(launcher: Launcher): boolean {
    if (this.#starting.size > 0 || !this.#hasRoom(launcher.startBytes)) return false;
    this.#spares.add(this.#start(launcher));
    return true;
  }

  /** Until it is woken, it may be ended to make room for others. */
  rest(sandbox: Sandbox): void {
    if (!sandbox.isAlive) return;
    this.#resting.add(sandbox);
    sandbox.rest();
    this.#enforceBudget();
  }

  wake(sandbox: Sandbox): void {
    this.#resting.delete(sandbox);
  }

  close(): Promise<unknown> {
    return Promise.allSettled([...this.#all].map((sandbox) => sandbox.close()));
  }

  #listInUse(): Sandbox[] {
    return filterAlive(this.#all).filter((sandbox) => !this.#spares.has(sandbox) && !this.#resting.has(sandbox));
  }

  #hasRoom(bytes: number): boolean {
    return this.#all.size === 0 || countBytes(this.#all) + bytes <= this.#budgetBytes;
  }

  #start(launcher: Launcher): Sandbox {
    const sandbox = new Sandbox(launcher, () => this.#enforceBudget());
    this.#all.add(sandbox);
    this.#starting.add(sandbox);
    const forget = (...sets: Set<Sandbox>[]): void => {
      for (const set of sets) set.delete(sandbox);
      this.#onChange();
    };
    const endStart = (): void => forget(this.#starting);
    void sandbox.ready.then(endStart, endStart);
    void sandbox.gone.then(() => forget(this.#all, this.#spares, this.#resting));
    return sandbox;
  }

  /** Closes spares, and then paused sandboxes, until the live ones hold at most `limitBytes`. */
  #endIdle(limitBytes: number): void {
    for (const sandbox of [...this.spares, ...filterAlive(this.#resting)])
      if (countBytes(filterAlive(this.#all)) > limitBytes) void sandbox.close();
  }

  #enforceBudget(): void {
    for (const sandbox of filterAlive(this.#resting).slice(0, -1))
      if (countBytes(filterAlive(this.#resting)) > RESTING_SHARE * this.#budgetBytes) void sandbox.close();
    // Where those in use are too large by themselves, ending the largest may spare the idle ones.
    const largestFirst = this.#listInUse().sort((a, b) => b.heldBytes - a.heldBytes);
    const budgetMb = Math.round(this.#budgetBytes / 2 ** 20);
    for (const sandbox of largestFirst)
      if (countBytes(filterAlive(largestFirst)) > this.#budgetBytes)
        void sandbox.close(`[ERROR] Out of memory (${budgetMb} MB for all sandboxes together).`);
    this.#endIdle(this.#budgetBytes);
    this.#onChange();
  }
}
