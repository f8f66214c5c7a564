import { existsSync, readFileSync } from "node:fs";

const SCHEDULER_STATS = "/proc/thread-self/schedstat";
const HAS_STATS = existsSync(SCHEDULER_STATS);

/** The CPU time of the event loop's thread alone, which other load on the machine does not add to. Linux only. */
const threadCpuMs = () => (HAS_STATS ? Number.parseInt(readFileSync(SCHEDULER_STATS, "utf8"), 10) / 1e6 : Number.NaN);

/**
 * The forward passes of an engine that takes no time, or `stepMs`. Each stream gets one token a step, and the event
 * loop turns between two, so every token is a write of its own.
 */
export class Steps {
  #stepMs = 0;
  #next;
  #lastCpuMs;
  #longestCpuMs = 0;

  next() {
    this.#next ??= new Promise((resolve) => {
      const step = () => {
        this.#next = undefined;
        if (this.#stepMs > 0) this.#measure();
        resolve();
      };
      if (this.#stepMs === 0) setImmediate(step);
      else setTimeout(step, this.#stepMs);
    });
    return this.#next;
  }

  /** Gives the most CPU time that the event loop has spent between two timed steps, and starts again at this pace. */
  restart(stepMs) {
    const longestCpuMs = this.#longestCpuMs;
    [this.#stepMs, this.#lastCpuMs, this.#longestCpuMs] = [stepMs, undefined, 0];
    return longestCpuMs;
  }

  #measure() {
    const cpuMs = threadCpuMs();
    this.#longestCpuMs = Math.max(this.#longestCpuMs, cpuMs - (this.#lastCpuMs ?? cpuMs));
    this.#lastCpuMs = cpuMs;
  }
}
