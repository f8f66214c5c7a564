import type { ToolFile, ToolResult } from "../tool.ts";
import type { Launcher } from "./guest.ts";
import type { Pool, SandboxReservation } from "./pool.ts";
import { isSubpath } from "./reply.ts";
import { joinLines, type Sandbox, stateLost } from "./sandbox.ts";

const NOT_RUN: ToolResult = { output: "[ERROR] No sandbox came free in time, so the code was not run.", failed: true };

export interface Cell {
  /** The code. */
  readonly input: string;
  /** To be in `/mnt/data` before the code runs, and again after a restart. */
  readonly files?: readonly ToolFile[];
}

/** A notebook: one sandbox at a time, replaced when it dies. */
export class SandboxSession {
  readonly #pool: Pool;
  readonly #closing: AbortController = new AbortController();
  /** The files sent so far, kept to be sent again after a restart. */
  readonly #given: Map<string, ToolFile> = new Map();
  /** The files of calls that have not been given a sandbox. */
  #unsent: ToolFile[] = [];
  #sandbox: Sandbox | undefined;
  #reservation: SandboxReservation | undefined;
  #isCalling: boolean = false;

  constructor(pool: Pool) {
    this.#pool = pool;
  }

  async call({ input, files = [] }: Cell, signal: AbortSignal): Promise<ToolResult> {
    const stray = files.find(({ name }) => !isSubpath(name));
    if (stray) throw new Error(`${JSON.stringify(stray.name)} is not a path below /mnt/data. Rename the file.`);
    const close = (): Promise<void> => this.close();
    signal.addEventListener("abort", close);
    this.#isCalling = true;
    try {
      if (signal.aborted) await close();
      this.#throwIfClosed();
      this.#unsent.push(...files);
      this.#reservation ??= this.#pool.reserve();
      const launcher = await this.#reservation.granted.finally(() => this.#throwIfClosed());
      if (launcher === undefined) {
        this.#vacate();
        return NOT_RUN;
      }
      const result = await this.#run(launcher, input, this.#unsent.splice(0));
      this.#throwIfClosed();
      return result;
    } catch (error) {
      throw signal.aborted ? signal.reason : error;
    } finally {
      this.#isCalling = false;
      signal.removeEventListener("abort", close);
    }
  }

  rest(): void {
    if (this.#isCalling || this.#reservation === undefined) return;
    if (this.#sandbox !== undefined) this.#pool.fleet.rest(this.#sandbox);
    this.#vacate();
  }

  /** The reservation is released only after the process exits, so that the limit holds while runs are cancelled. */
  async close(): Promise<void> {
    this.#closing.abort(new Error("The session is closed."));
    this.#given.clear();
    this.#unsent = [];
    await this.#sandbox?.close();
    this.#vacate();
  }

  async #run(launcher: Launcher, code: string, files: readonly ToolFile[]): Promise<ToolResult> {
    const { language, printer } = launcher;
    this.#throwIfClosed();
    for (const file of files) this.#given.set(file.name, file);
    const earlier = this.#sandbox;
    const restartNote = earlier?.isAlive === false && `[WARN] ${stateLost(language)}`;
    try {
      const sandbox = earlier?.isAlive ? earlier : await this.#pool.take(launcher, this.#closing.signal);
      this.#sandbox = sandbox;
      if (sandbox === undefined) return { ...NOT_RUN, output: joinLines(restartNote, NOT_RUN.output) };
      // The session may have been closed just as the sandbox was handed over.
      if (this.#closing.signal.aborted) await sandbox.close();
      this.#pool.fleet.wake(sandbox);
      const result = await sandbox.run(code, sandbox === earlier ? files : this.#given.values());
      const output = result.output || `[WARN] The code ran and printed nothing. Use ${printer} to see a value.`;
      return { ...result, output: joinLines(restartNote, output) };
    } catch (error) {
      this.#sandbox = undefined;
      return { output: joinLines(restartNote, `[ERROR] ${(error as Error).message}`), failed: true };
    } finally {
      // This result already reports the restart, so the next call need not.
      if (this.#sandbox?.isAlive === false && !this.#closing.signal.aborted) this.#sandbox = undefined;
    }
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
