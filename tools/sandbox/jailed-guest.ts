import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { type Jail, spawnJail } from "./bubblewrap.ts";
import type { Guest } from "./guest.ts";
import {
  descendants,
  measureFolder,
  readCpuMs,
  readPssBytes,
  readRssBytes,
  setGroupNice,
  setNice,
  signalAll,
  sum,
} from "./process-tree.ts";
import { RESTING_CPU_MS, RESTING_WATCH_INTERVAL_MS } from "./protocol.ts";

const WATCH_INTERVAL_MS: number = 100;
/** A jail with more processes has forked, and they may share most of their memory. */
const OWN_PROCESSES: number = 3;
/** A jail that has computed for this long gives way to the engine: nine of its processes then weigh as one thread. */
const BUSY_CPU_MS: number = 1000;
const BUSY_NICE: number = 10;
/** What V8 and the C++ library say when they abort for want of memory. */
const OUT_OF_MEMORY: RegExp = /out of memory|bad_alloc|\bOOM\b/i;

/** A guest in bubblewrap. It is paused, watched and ended from outside, so none of that needs its consent. */
export class JailedGuest implements Guest {
  readonly child: ChildProcessWithoutNullStreams;
  readonly #jail: Jail;
  readonly #onMeasured: (bytes: number) => void;
  #state: "unused" | "awake" | "resting" = "unused";
  #watch: NodeJS.Timeout | undefined;
  #isMeasuring: boolean = false;
  #wasTooLarge: boolean = false;
  /** The processes whose priority has been lowered. */
  #lowered: Set<number> = new Set();

  constructor(bubblewrap: string, jail: Jail, onMeasured: (bytes: number) => void) {
    this.#onMeasured = onMeasured;
    this.#jail = jail;
    this.child = spawnJail(bubblewrap, jail);
    this.child.on("close", () => clearInterval(this.#watch));
  }

  interrupt(): void {
    signalAll(this.#processes(), "SIGINT");
  }

  rest(): void {
    this.#state = "resting";
    const stopped = new Set<number>();
    // One may fork between being listed and being stopped.
    for (let pass = 0; pass < this.#jail.processes; pass++) {
      const running = this.#processes().filter((pid) => !stopped.has(pid));
      if (running.length === 0) break;
      signalAll(running, "SIGSTOP");
      for (const pid of running) stopped.add(pid);
    }
    const cpuMs = (): number => sum(this.#processes().map(readCpuMs));
    const limitMs = cpuMs() + RESTING_CPU_MS;
    this.#watchEvery(RESTING_WATCH_INTERVAL_MS, () => (cpuMs() > limitMs ? this.kill() : this.#checkMemory()));
    void this.#checkMemory();
  }

  wake(): void {
    if (this.#state === "awake") return;
    if (this.#state === "resting") signalAll(this.#processes(), "SIGCONT");
    this.#state = "awake";
    this.#watchEvery(WATCH_INTERVAL_MS, () => {
      const pids = this.#processes();
      this.#lowerIfBusy(pids);
      return this.#checkMemory(pids);
    });
  }

  kill(): void {
    const inside = this.#processes();
    // bubblewrap is left to reap its child and exit. A server that is a container's first process reaps no orphans.
    if (inside.length > 0) signalAll(inside, "SIGKILL");
    // The group holds a jail that is still being set up.
    else if (this.#pid !== undefined) signalAll([-this.#pid], "SIGKILL");
    // Any signal sets `child.killed` at once, before the process exits.
    this.child.kill(inside.length > 0 ? "SIGCONT" : "SIGKILL");
  }

  ranOutOfMemory(stderr: string): boolean {
    return this.#wasTooLarge || OUT_OF_MEMORY.test(stderr);
  }

  /** Undefined once it has exited, since the pid may be reused. */
  get #pid(): number | undefined {
    return this.child.exitCode === null && this.child.signalCode === null ? this.child.pid : undefined;
  }

  #processes(): number[] {
    return this.#pid === undefined ? [] : descendants(this.#pid);
  }

  #watchEvery(intervalMs: number, check: () => unknown): void {
    clearInterval(this.#watch);
    if (this.#pid !== undefined) this.#watch = setInterval(check, intervalMs).unref();
  }

  #lowerIfBusy(pids: readonly number[]): void {
    if (this.#lowered.size === 0 && sum(pids.map(readCpuMs)) < BUSY_CPU_MS) return;
    const others = pids.filter((pid) => !this.#lowered.has(pid));
    for (const pid of others) setNice(pid, BUSY_NICE);
    this.#lowered = new Set(pids.filter((pid) => this.#lowered.has(pid) || setGroupNice(pid, BUSY_NICE)));
  }

  /** The kernel limits each process. This limits their sum, as a cgroup would if an ordinary user could make one. */
  async #checkMemory(pids: readonly number[] = this.#processes()): Promise<void> {
    const [first] = pids;
    if (first === undefined || this.#isMeasuring) return;
    const { memoryMb, writable } = this.#jail;
    const folders = (writable?.folders ?? []).map((path) => measureFolder(first, path));
    const inodeBytes = sum(folders.map((folder) => folder.inodeBytes));
    const limitBytes = memoryMb * 2 ** 20 - inodeBytes;
    let bytes = sum(pids.map(readRssBytes));
    if (bytes > limitBytes || pids.length > OWN_PROCESSES) {
      this.#isMeasuring = true;
      bytes = sum(await Promise.all(pids.map(readPssBytes)));
      this.#isMeasuring = false;
    }
    this.#wasTooLarge ||= bytes > limitBytes;
    if (this.#wasTooLarge) this.kill();
    this.#onMeasured(bytes + inodeBytes + sum(folders.map((folder) => folder.contentBytes)));
  }
}
