import { Fleet } from "./fleet.ts";
import type { Launcher } from "./guest.ts";
import { type Claim, Places } from "./places.ts";
import type { Sandbox } from "./sandbox.ts";
import type { KeyName } from "./shares.ts";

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
  readonly key: KeyName;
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
  readonly places: Places;
  readonly #closing: AbortController = new AbortController();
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
    this.places = new Places(sandboxes);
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

  /** `pause` is called when another key needs the place. */
  reserve(key: KeyName = null, pause: Claim["pause"] = () => undefined): SandboxReservation {
    let vacate = (): void => undefined;
    const granted = new Promise<Launcher | undefined>((resolve, reject) => {
      const timeout = setTimeout(resolve, this.#waitMs, undefined);
      const grant = (): void => {
        clearTimeout(timeout);
        this.launcher.then(resolve, reject);
      };
      const claim = { key, grant, pause };
      vacate = (): void => {
        clearTimeout(timeout);
        reject(new Error("The place was given up."));
        if (this.#reserved.delete(vacate)) this.places.release(claim);
      };
      this.#reserved.add(vacate);
      this.places.request(claim);
    });
    return { granted, vacate };
  }

  /** Undefined if there has been no room for one in time, or `signal` fires first. Rejects if none can be started. */
  async take(launcher: Launcher, key: KeyName, signal: AbortSignal): Promise<Sandbox | undefined> {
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
        waiter = { key, launcher, resolve, reject };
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

  /** Starts what there is room for: first for the calls that wait, and then spares. */
  #serve(): void {
    if (this.closing.aborted) return;
    while (this.#serveOne());
    if (this.#waiting.size > 0) return;
    try {
      const [launcher] = this.#sparesToStart;
      if (launcher !== undefined && this.fleet.startSpare(launcher)) this.#sparesToStart.pop();
    } catch {
      // The call that finds no spare tries again, and reports what stops it.
      this.#sparesToStart = [];
    }
  }

  /** The key that uses the least memory goes first. If there is no room for it, there is none for the others. */
  #serveOne(): boolean {
    const [waiter] = [...this.#waiting].sort((a, b) => this.fleet.countInUse(a.key) - this.fleet.countInUse(b.key));
    if (waiter === undefined) return false;
    try {
      const sandbox = this.fleet.take(waiter.launcher, waiter.key);
      if (sandbox === undefined) return false;
      waiter.resolve(sandbox);
    } catch (error) {
      waiter.reject(error);
    }
    return this.#waiting.delete(waiter);
  }
}
