import type { Launcher } from "./guest.ts";
import { sum } from "./process-tree.ts";
import { Sandbox } from "./sandbox.ts";
import { filterHeaviestKey, type KeyName } from "./shares.ts";

/** The share of the budget that paused sandboxes may hold. One alone may hold more. */
const RESTING_SHARE: number = 1 / 3;
/** The share of the budget that active sandboxes may hold before a new one waits. The rest is room for them to grow. */
const ADMITTED_SHARE: number = 2 / 3;

const countBytes = (sandboxes: Iterable<Sandbox>): number => sum([...sandboxes].map(({ heldBytes }) => heldBytes));
const filterAlive = (sandboxes: Iterable<Sandbox>): Sandbox[] => [...sandboxes].filter(({ isAlive }) => isAlive);
const filterHeaviest = (sandboxes: Iterable<Sandbox>): Sandbox[] =>
  filterHeaviestKey(filterAlive(sandboxes), ({ heldBytes }) => heldBytes);

/**
 * All of a tool's sandboxes, whether spare, in use or paused ("resting"), and their shared memory budget.
 * When memory is short, the key that holds the most loses a sandbox.
 */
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

  /** The bytes of this key's sandboxes that are in use. */
  countInUse(key: KeyName): number {
    return countBytes(this.#listInUse().filter((sandbox) => sandbox.key === key));
  }

  /** Gives a spare, or starts a sandbox. Undefined while there is no memory or no core to start one with. */
  take(launcher: Launcher, key: KeyName): Sandbox | undefined {
    const inUse = this.#listInUse();
    const admittedBytes = ADMITTED_SHARE * this.#budgetBytes;
    const isFull = inUse.length > 0 && countBytes(inUse) + launcher.startBytes > admittedBytes;
    const keys = new Set([key, ...inUse.map((sandbox) => sandbox.key)]);
    if (isFull && this.countInUse(key) + launcher.startBytes > admittedBytes / keys.size) return undefined;
    const sandbox = this.spares[0] ?? this.#startForCall(launcher, isFull);
    if (sandbox === undefined) return undefined;
    this.#spares.delete(sandbox);
    sandbox.key = key;
    return sandbox;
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

  /** A key that `isOwed` its share does not wait for room: the budget is enforced on the keys that hold more. */
  #startForCall(launcher: Launcher, isOwed: boolean): Sandbox | undefined {
    const { startBytes, startsAtOnce = Number.POSITIVE_INFINITY } = launcher;
    if (this.#starting.size >= startsAtOnce) return undefined;
    if (isOwed) return this.#start(launcher);
    while (countBytes(filterAlive(this.#all)) + startBytes > this.#budgetBytes && this.#endOneResting());
    return this.#hasRoom(startBytes) ? this.#start(launcher) : undefined;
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

  /** Ends the oldest resting sandbox of the key whose resting ones hold the most. Returns whether there was one. */
  #endOneResting(): boolean {
    const [oldest] = filterHeaviest(this.#resting);
    void oldest?.close();
    return oldest !== undefined;
  }

  /** A spare, or else a sandbox of the key that holds the most: a resting one, if ending those would be enough. */
  #chooseToEnd(): Sandbox | undefined {
    const [spare] = this.spares;
    if (spare !== undefined) return spare;
    const own = filterHeaviest([...this.#resting, ...this.#listInUse()]);
    const inUse = own.filter((sandbox) => !this.#resting.has(sandbox));
    const [largest] = inUse.sort((a, b) => b.heldBytes - a.heldBytes);
    const oldestResting = own.find((sandbox) => this.#resting.has(sandbox));
    return countBytes(this.#listInUse()) > this.#budgetBytes ? (largest ?? oldestResting) : (oldestResting ?? largest);
  }

  #enforceBudget(): void {
    const isRestingTooLarge = (): boolean => {
      const resting = filterAlive(this.#resting);
      return resting.length > 1 && countBytes(resting) > RESTING_SHARE * this.#budgetBytes;
    };
    while (isRestingTooLarge()) this.#endOneResting();
    const cause = `[ERROR] Out of memory (${Math.round(this.#budgetBytes / 2 ** 20)} MB for all sandboxes together).`;
    while (countBytes(filterAlive(this.#all)) > this.#budgetBytes) void this.#chooseToEnd()?.close(cause);
    this.#onChange();
  }
}
