import { once } from "node:events";
import PQueue from "p-queue";
import { Fleet } from "./fleet.ts";
import type { Launcher } from "./guest.ts";
import type { Sandbox } from "./sandbox.ts";

/** Starting a process takes CPU that the call which took a spare needs first. */
const REFILL_DELAY_MS: number = 50;

export interface PoolLimits {
  /** How many sessions may hold a sandbox at once, not counting those at rest. */
  readonly sandboxes: number;
  /** How long another waits for its turn. */
  readonly waitSeconds: number;
}

/** The right to run one sandbox. */
export interface SandboxReservation {
  /** Undefined if the wait times out. Rejects if the tool cannot be set up, or `vacate` is called first. */
  readonly granted: Promise<Launcher | undefined>;
  vacate(): void;
}

interface Waiter {
  readonly launcher: Launcher;
  resolve(sandbox: Sandbox | undefined): void;
  reject(error: unknown): void;
}

/** Hands out sandboxes that have never run any code, and keeps some started, so that a first call need not wait. */
export class Pool {
  readonly launcher: Promise<Launcher>;
  /** Settles when the first spare is up, or cannot be. */
  readonly ready: Promise<void>;
  readonly fleet: Fleet;
  readonly #closing: AbortController = new AbortController();
  readonly #places: PQueue;
  readonly #waitMs: number;
  readonly #reserved: Set<SandboxReservation["vacate"]> = new Set();
  readonly #waiting: Set<Waiter> = new Set();
  /** Counted when a spare is taken, and not when one dies, so that one which cannot start is not tried for ever. */
  #sparesToStart: Launcher[] = [];

  /** `prepare` finds out how sandboxes start here. It gives up when its signal fires. */
  constructor(
    { sandboxes, waitSeconds }: PoolLimits,
    budgetBytes: number,
    prepare: (closing: AbortSignal) => Promise<Launcher>,
  ) {
    this.#places = new PQueue({ concurrency: sandboxes });
    this.#waitMs = waitSeconds * 1000;
    this.fleet = new Fleet(budgetBytes, () => this.#serve());
    this.launcher = prepare(this.closing);
    this.ready = this.launcher.then((launcher) => {
      this.#refill(launcher);
      return this.fleet.spares[0]?.ready;
    });
    // The failure is reported to whoever waits for this, or makes a call.
    this.ready.catch(() => undefined);
  }

  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  reserve(): SandboxReservation {
    const vacated = new AbortController();
    const vacate = (): void => {
      this.#reserved.delete(vacate);
      vacated.abort();
    };
    this.#reserved.add(vacate);
    const granted = new Promise<Launcher | undefined>((resolve, reject) => {
      const timeout = setTimeout(resolve, this.#waitMs, undefined);
      vacated.signal.addEventListener("abort", () => clearTimeout(timeout));
      const hold = (): Promise<unknown> => {
        clearTimeout(timeout);
        this.launcher.then(resolve, reject);
        return once(vacated.signal, "abort");
      };
      this.#places.add(hold, { signal: vacated.signal }).catch(reject);
    });
    return { granted, vacate };
  }

  /** Undefined if there has been no room for one in time, or `signal` fires first. Rejects if none can be started. */
  async take(launcher: Launcher, signal: AbortSignal): Promise<Sandbox | undefined> {
    let waiter: Waiter;
    let timeout: NodeJS.Timeout | undefined;
    const giveUp = (): void => {
      this.#waiting.delete(waiter);
      waiter.resolve(undefined);
    };
    signal.addEventListener("abort", giveUp);
    try {
      return await new Promise((resolve, reject) => {
        this.closing.throwIfAborted();
        waiter = { launcher, resolve, reject };
        timeout = setTimeout(giveUp, this.#waitMs);
        this.#waiting.add(waiter);
        this.#serve();
      });
    } finally {
      clearTimeout(timeout);
      signal.removeEventListener("abort", giveUp);
      setTimeout(() => this.#refill(launcher), REFILL_DELAY_MS).unref();
    }
  }

  /** Restarts the spares, for when new ones would be better, as after a package is installed. */
  async replaceSpares(): Promise<void> {
    await Promise.all(this.fleet.spares.map((spare) => spare.close()));
    this.#refill(await this.launcher);
  }

  /** Ends every sandbox, those of open sessions too. */
  async close(): Promise<void> {
    this.#closing.abort(new Error("The tool is closed."));
    for (const vacate of this.#reserved) vacate();
    for (const { reject } of this.#waiting) reject(this.closing.reason);
    await Promise.allSettled([this.launcher, this.fleet.close()]);
  }

  #refill(launcher: Launcher): void {
    this.#sparesToStart = Array(Math.max(launcher.warm - this.fleet.spares.length, 0)).fill(launcher);
    this.#serve();
  }

  /** Starts what there is room for: first for the calls that wait, in their order, and then spares. */
  #serve(): void {
    if (this.closing.aborted) return;
    for (const waiter of this.#waiting) {
      try {
        const sandbox = this.fleet.take(waiter.launcher);
        if (sandbox === undefined) return;
        waiter.resolve(sandbox);
      } catch (error) {
        waiter.reject(error);
      }
      this.#waiting.delete(waiter);
    }
    try {
      const [launcher] = this.#sparesToStart;
      if (launcher !== undefined && this.fleet.startSpare(launcher)) this.#sparesToStart.pop();
    } catch {
      // The call that finds no spare tries again, and reports what stops it.
      this.#sparesToStart = [];
    }
  }
}
