import assert from "node:assert/strict";
import timers from "node:timers/promises";

/** The real one. The product gets a simulated one. */
const { setImmediate } = timers;

/** Time that jumps from one timer to the next. Between two timers, all that promises can do is done. */
export class Clock {
  nowMs = 0;
  /** The next one is last. Those of one moment fire in the order in which they were set. */
  #timers = [];

  /** Gives what Node's own timers give. */
  after(delayMs, action, repeats = false) {
    const timer = { action, repeats, atMs: 0, ref: () => timer, unref: () => timer };
    timer.refresh = () => {
      this.cancel(timer);
      timer.atMs = this.nowMs + delayMs;
      this.#timers.splice(this.#timers.findLastIndex(({ atMs }) => atMs > timer.atMs) + 1, 0, timer);
      return timer;
    };
    return timer.refresh();
  }

  cancel(timer) {
    const index = this.#timers.indexOf(timer);
    if (index >= 0) this.#timers.splice(index, 1);
  }

  sleep(delayMs) {
    return new Promise((resolve) => this.after(delayMs, resolve));
  }

  /** A link that delays what is sent over it, and keeps its order. */
  pipe(delayMs) {
    let lastMs = 0;
    return (action) => {
      lastMs = Math.max(lastMs, this.nowMs + delayMs());
      this.after(lastMs - this.nowMs, action);
    };
  }

  /** The death of a process: nothing that it was waiting for ever happens. */
  clear() {
    this.#timers = [];
  }

  /** Runs until `work` settles. Throws if that takes longer than `limitMs`. */
  async run(work, limitMs) {
    let isDone = false;
    const settled = work.finally(() => (isDone = true));
    settled.catch(() => undefined);
    const deadlineMs = this.nowMs + limitMs;
    for (await setImmediate(); !isDone; await setImmediate()) {
      const timer = this.#timers.pop();
      if (timer === undefined || timer.atMs > deadlineMs) assert.fail("Something waits for ever.");
      this.nowMs = timer.atMs;
      if (timer.repeats) timer.refresh();
      timer.action();
    }
    return settled;
  }
}
