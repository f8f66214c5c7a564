import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { createInterface } from "node:readline";
import { z } from "zod";
import type { ToolResult } from "../tool.ts";
import { PYODIDE, spawnGuest } from "./deno.ts";
import { type FromGuest, type GuestOptions, OUT_OF_MEMORY_EXIT, type ToGuest } from "./protocol.ts";

export interface SandboxLimits {
  readonly timeoutSeconds: number;
  readonly memoryMb: number;
  readonly outputCharacters: number;
}

/** What Deno and pyodide take, besides Python's own heap. */
const OVERHEAD_MB: number = 384;
/** How long an interrupted cell has to stop before its sandbox is killed. */
const GRACE_MS: number = 1000;
const STATE_LOST: string = "Python was restarted, and its variables and files are gone.";

/** The guest runs the model's code, so nothing that it says is trusted. */
const FROM_GUEST: z.ZodType<FromGuest> = z.union([
  z.object({ type: z.literal("ready") }),
  z.object({ type: z.literal("result"), output: z.string(), failed: z.boolean() }),
  z.object({ type: z.literal("crash"), output: z.string() }),
]);

/** One Python process. */
export class Sandbox {
  /** Rejects if Python could not start. */
  readonly ready: Promise<void>;
  readonly #limits: SandboxLimits;
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #lines: AsyncIterator<string>;
  readonly #exitCode: Promise<number | null>;
  #unaskedBytes: number = 0;

  constructor(snapshot: Uint8Array, limits: SandboxLimits) {
    const options: GuestOptions = {
      pyodideFolder: PYODIDE,
      snapshotBytes: snapshot.length,
      outputCharacters: limits.outputCharacters,
      maxResidentBytes: (limits.memoryMb + OVERHEAD_MB) * 2 ** 20,
    };
    const child = spawnGuest("supervisor.js", [JSON.stringify(options)], limits.memoryMb);
    let complaint = "";
    const complain = (more: unknown): void => {
      complaint = `${complaint}${more}`.slice(-500);
    };
    this.#limits = limits;
    this.#child = child;
    this.#exitCode = new Promise((resolve) => child.on("close", resolve));
    this.#lines = createInterface(child.stdout)[Symbol.asyncIterator]();
    child.on("error", complain);
    child.stdin.on("error", complain);
    child.stderr.on("data", complain);
    child.stdout.on("data", (chunk: Buffer) => {
      this.#unaskedBytes += chunk.length;
      // JSON takes up to six bytes for a character.
      if (this.#unaskedBytes > 6 * limits.outputCharacters + 1024) void this.close();
    });
    child.stdin.write(snapshot);
    this.ready = this.#receive().then(async (message) => {
      if (message?.type === "ready") return;
      await this.close();
      throw new Error(`The python sandbox did not start: ${complaint}`);
    });
    // The failure is reported to whoever runs code here, if anyone does.
    this.ready.catch(() => undefined);
  }

  get isAlive(): boolean {
    return !this.#child.killed && this.#child.exitCode === null && this.#child.signalCode === null;
  }

  async run(code: string): Promise<ToolResult> {
    await this.ready;
    const { timeoutSeconds, memoryMb } = this.#limits;
    let isLate = false;
    let timer = setTimeout(() => {
      isLate = true;
      this.#send({ type: "interrupt" });
      timer = setTimeout(() => this.close(), GRACE_MS);
    }, timeoutSeconds * 1000);
    this.#unaskedBytes = 0;
    this.#send({ type: "run", code });
    const message = await this.#receive();
    clearTimeout(timer);

    const late = `[ERROR] Timed out after ${timeoutSeconds} seconds.`;
    if (message?.type === "result") {
      return isLate
        ? { output: message.output + late, failed: true }
        : { output: message.output, failed: message.failed };
    }
    await this.close();
    const ranOut = (await this.#exitCode) === OUT_OF_MEMORY_EXIT;
    const cause = isLate ? late : ranOut ? `[ERROR] Out of memory (${memoryMb} MB).` : "[ERROR] Python crashed.";
    return { output: `${message?.type === "crash" ? message.output : ""}${cause} ${STATE_LOST}`, failed: true };
  }

  async close(): Promise<void> {
    this.#child.kill("SIGKILL");
    await this.#exitCode;
  }

  #send(message: ToGuest): void {
    this.#child.stdin.write(`${JSON.stringify(message)}\n`);
  }

  /** Undefined when the guest has gone, or talks nonsense. */
  async #receive(): Promise<FromGuest | undefined> {
    try {
      return FROM_GUEST.parse(JSON.parse((await this.#lines.next()).value));
    } catch {
      return undefined;
    }
  }
}
