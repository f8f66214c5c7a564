import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { buffer, text } from "node:stream/consumers";
import PQueue from "p-queue";
import type { Tool, ToolResult, ToolSession } from "../tool.ts";
import { KERNEL_PATH, PYODIDE, spawnGuest } from "./deno.ts";
import { Sandbox, type SandboxLimits } from "./sandbox.ts";

export interface PythonLimits extends SandboxLimits {
  /** How many runs may hold a sandbox at once. Others wait. */
  readonly sandboxes: number;
}

const NO_OUTPUT: string = "[WARN] The code ran and printed nothing. Use print() to see a value.";

const closeWhenSpawned = async (sandbox: Promise<Sandbox> | undefined): Promise<void> =>
  (await sandbox?.catch(() => undefined))?.close();

/** Every run gets a process that has never run any code. One is kept started, so that a call need not wait. */
export class PythonTool implements Tool {
  /** Settles when the first sandbox is up, or cannot be. */
  readonly ready: Promise<void>;
  readonly #limits: PythonLimits;
  readonly #closing: AbortController = new AbortController();
  readonly #snapshot: Promise<Uint8Array>;
  readonly #places: PQueue;
  #spare: Promise<Sandbox>;

  constructor(limits: PythonLimits) {
    this.#limits = limits;
    this.#places = new PQueue({ concurrency: limits.sandboxes });
    this.#snapshot = this.#makeSnapshot();
    this.#spare = this.#start();
    this.ready = this.#spare.then((sandbox) => sandbox.ready);
    this.ready.catch(() => undefined);
  }

  open(): ToolSession {
    const vacated = new AbortController();
    let isClosed = false;
    let place: Promise<void> | undefined;
    let sandbox: Promise<Sandbox> | undefined;

    // The place is given up only once the process has gone, so that the limit holds while runs are being cancelled.
    const close = async (): Promise<void> => {
      isClosed = true;
      await closeWhenSpawned(sandbox);
      vacated.abort();
    };
    const call = async (code: string, signal: AbortSignal): Promise<ToolResult> => {
      signal.throwIfAborted();
      signal.addEventListener("abort", close);
      try {
        place ??= this.#reserve(vacated.signal);
        await place;
        if (!(await sandbox)?.isAlive && !isClosed) sandbox = this.#take();
        const result = await (await sandbox)?.run(code);
        if (isClosed || result === undefined) throw new Error("The session is closed.");
        return { output: result.output.trimEnd() || NO_OUTPUT, failed: result.failed };
      } catch (error) {
        throw signal.aborted ? signal.reason : error;
      } finally {
        signal.removeEventListener("abort", close);
      }
    };
    return { call, close };
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await closeWhenSpawned(this.#spare);
  }

  /** Resolves when there is a place, which is held until `until` fires. */
  #reserve(until: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const hold = (): Promise<unknown> => {
        resolve();
        return once(until, "abort");
      };
      this.#places.add(hold, { signal: until }).catch(reject);
    });
  }

  async #take(): Promise<Sandbox> {
    const spare = this.#spare;
    this.#spare = this.#start();
    const sandbox = await spare.catch(() => undefined);
    return sandbox?.isAlive ? sandbox : this.#start();
  }

  /** Resolves as soon as there is a process, which may not be ready yet. */
  #start(): Promise<Sandbox> {
    const started = this.#snapshot.then((snapshot) => {
      this.#closing.signal.throwIfAborted();
      return new Sandbox(snapshot, this.#limits);
    });
    // A spare's failure is reported to the call that takes it.
    started.catch(() => undefined);
    return started;
  }

  async #makeSnapshot(): Promise<Uint8Array> {
    const kernel = await readFile(KERNEL_PATH, "utf8");
    this.#closing.signal.throwIfAborted();
    const child = spawnGuest("snapshot.js", [PYODIDE, kernel], this.#limits.memoryMb);
    this.#closing.signal.addEventListener("abort", () => child.kill("SIGKILL"));
    const [snapshot, complaint, [exitCode]] = await Promise.all([
      buffer(child.stdout),
      text(child.stderr),
      once(child, "close"),
    ]);
    if (exitCode !== 0) throw new Error(`The python sandbox did not start: ${complaint.slice(-500)}`);
    return snapshot;
  }
}
