import type { ToolResult } from "../tool.ts";
import type { Launcher } from "./guest.ts";
import type { Pool, SandboxReservation } from "./pool.ts";
import { isSubpath } from "./reply.ts";
import { type Cell, describeRestart, joinLines, type Sandbox } from "./sandbox.ts";
import type { KeyName } from "./shares.ts";

const NOT_RUN: ToolResult = { output: "[ERROR] No sandbox came free in time, so the code was not run.", failed: true };

/** A notebook: one sandbox at a time, replaced when it dies. */
export class SandboxSession {
  readonly #pool: Pool;
  readonly #key: KeyName;
  readonly #closing: AbortController = new AbortController();
  #sandbox: Sandbox | undefined;
  #reservation: SandboxReservation | undefined;
  #isCalling: boolean = false;
  #isNew: boolean = true;

  constructor(pool: Pool, key: KeyName = null) {
    this.#key = key;
    this.#pool = pool;
  }

  async call(cell: Cell, signal: AbortSignal): Promise<ToolResult> {
    const stray = cell.files?.find(({ name }) => !isSubpath(name));
    if (stray) throw new Error(`${JSON.stringify(stray.name)} is not a path below /mnt/data. Rename the file.`);
    const close = (): Promise<void> => this.close();
    signal.addEventListener("abort", close);
    this.#isCalling = true;
    try {
      if (signal.aborted) await close();
      this.#throwIfClosed();
      this.#reservation ??= this.#pool.reserve(this.#key, () => this.rest());
      const launcher = await this.#reservation.granted.finally(() => this.#throwIfClosed());
      if (launcher === undefined) {
        this.#vacate();
        return NOT_RUN;
      }
      const result = await this.#run(launcher, cell);
      this.#throwIfClosed();
      return result;
    } catch (error) {
      throw signal.aborted ? signal.reason : error;
    } finally {
      this.#isCalling = false;
      signal.removeEventListener("abort", close);
      this.#pool.places.serve();
    }
  }

  rest(): void {
    if (this.#isCalling || this.#closing.signal.aborted || this.#reservation === undefined) return;
    if (this.#sandbox !== undefined) this.#pool.fleet.rest(this.#sandbox);
    this.#vacate();
  }

  /** The reservation is released only after the process exits, so that the limit holds while runs are cancelled. */
  async close(): Promise<void> {
    this.#closing.abort(new Error("The session is closed."));
    await this.#sandbox?.close();
    this.#vacate();
  }

  async #run(launcher: Launcher, cell: Cell): Promise<ToolResult> {
    this.#throwIfClosed();
    const wasLost = this.#isNew ? cell.resumes !== undefined : this.#sandbox?.isAlive === false;
    const isSaved = cell.container !== undefined && !(this.#isNew && cell.resumes === "unsaved");
    this.#isNew = false;
    const result = await this.#runInSandbox(launcher, cell);
    if (!wasLost) return result;
    const output = joinLines(`[WARN] ${describeRestart(launcher.language, isSaved)}`, result.output);
    return { ...result, output, stateLost: true };
  }

  async #runInSandbox(launcher: Launcher, cell: Cell): Promise<ToolResult> {
    try {
      if (!this.#sandbox?.isAlive) this.#sandbox = await this.#pool.take(launcher, this.#key, this.#closing.signal);
      const sandbox = this.#sandbox;
      if (sandbox === undefined) return NOT_RUN;
      // The session may have been closed just as the sandbox was handed over.
      if (this.#closing.signal.aborted) await sandbox.close();
      this.#pool.fleet.wake(sandbox);
      const result = await sandbox.run(cell);
      // A result that reports the restart spares the next call from doing so.
      if (result.stateLost) this.#forgetDead();
      if (result.output || result.command) return result;
      return { ...result, output: `[WARN] The code ran and printed nothing. Use ${launcher.printer} to see a value.` };
    } catch (error) {
      this.#forgetDead();
      return { output: `[ERROR] ${(error as Error).message}`, failed: true };
    }
  }

  #forgetDead(): void {
    if (this.#sandbox?.isAlive === false && !this.#closing.signal.aborted) this.#sandbox = undefined;
  }

  #vacate(): void {
    this.#reservation?.vacate();
    this.#reservation = undefined;
  }

  #throwIfClosed(): void {
    this.#closing.signal.throwIfAborted();
    this.#pool.closing.throwIfAborted();
  }
}
