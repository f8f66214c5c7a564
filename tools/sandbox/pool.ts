import { once } from "node:events";
import PQueue from "p-queue";
import type { Launcher } from "./guest.ts";
import { Sandbox } from "./sandbox.ts";

/** Starting a process takes CPU that the call which took a spare needs first. */
const REFILL_DELAY_MS: number = 50;

export interface PoolLimits {
  /** How many sessions may hold a sandbox at once, not counting those at rest. */
  readonly sandboxes: number;
  /** How long another waits for its turn. */
  readonly waitSeconds: number;
}

/** The right to run one sandbox. */
export interface Place {
  /** Undefined if its turn has not come in time. Rejects if the tool cannot be set up, or the place is vacated first. */
  readonly granted: Promise<Launcher | undefined>;
  vacate(): void;
}

/** Hands out sandboxes that have never run any code, and keeps some started, so that a first call need not wait. */
export class Pool {
  readonly launcher: Promise<Launcher>;
  /** Settles when the first spare is up, or cannot be. */
  readonly ready: Promise<void>;
  readonly #closing: AbortController = new AbortController();
  readonly #places: PQueue;
  readonly #waitMs: number;
  readonly #living: Set<Sandbox> = new Set();
  readonly #reserved: Set<Place["vacate"]> = new Set();
  #spares: Sandbox[] = [];

  /** `prepare` finds out how sandboxes start here. It gives up when its signal fires. */
  constructor({ sandboxes, waitSeconds }: PoolLimits, prepare: (closing: AbortSignal) => Promise<Launcher>) {
    this.#places = new PQueue({ concurrency: sandboxes });
    this.#waitMs = waitSeconds * 1000;
    this.launcher = prepare(this.closing);
    this.ready = this.launcher.then((launcher) => {
      this.#refill(launcher);
      return this.#spares[0]?.ready;
    });
    // The failure is reported to whoever waits for this, or makes a call.
    this.ready.catch(() => undefined);
  }

  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  reserve(): Place {
    const vacated = new AbortController();
    const vacate = (): void => {
      this.#reserved.delete(vacate);
      vacated.abort();
    };
    this.#reserved.add(vacate);
    const granted = new Promise<Launcher | undefined>((resolve, reject) => {
      const patience = setTimeout(resolve, this.#waitMs, undefined);
      vacated.signal.addEventListener("abort", () => clearTimeout(patience));
      const hold = (): Promise<unknown> => {
        clearTimeout(patience);
        this.launcher.then(resolve, reject);
        return once(vacated.signal, "abort");
      };
      this.#places.add(hold, { signal: vacated.signal }).catch(reject);
    });
    return { granted, vacate };
  }

  take(launcher: Launcher): Sandbox {
    setTimeout(() => this.#refill(launcher), REFILL_DELAY_MS).unref();
    this.#spares = this.#spares.filter((spare) => spare.isAlive);
    return this.#spares.shift() ?? this.#start(launcher);
  }

  /** Ends every sandbox, those of open sessions too. */
  async close(): Promise<void> {
    this.#closing.abort(new Error("The tool is closed."));
    for (const vacate of this.#reserved) vacate();
    await Promise.allSettled([this.launcher, ...[...this.#living].map((sandbox) => sandbox.close())]);
  }

  #refill(launcher: Launcher): void {
    try {
      while (this.#spares.length < launcher.warm) this.#spares.push(this.#start(launcher));
    } catch {
      // The call that finds no spare tries again, and reports what stops it.
    }
  }

  #start(launcher: Launcher): Sandbox {
    this.closing.throwIfAborted();
    const sandbox = new Sandbox(launcher);
    this.#living.add(sandbox);
    void sandbox.gone.then(() => this.#living.delete(sandbox));
    return sandbox;
  }
}
