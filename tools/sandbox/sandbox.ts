import type { ToolFile, ToolResult } from "../tool.ts";
import type { Guest, Launcher } from "./guest.ts";
import { Inbox } from "./inbox.ts";
import { type Progress, type ToGuest, toJsonLine } from "./protocol.ts";
import { type GuestReply, readReply } from "./reply.ts";

/** How long an interrupted cell has to stop before its sandbox is killed. */
const GRACE_MS: number = 2000;
export const START_TIMEOUT_MS: number = 60_000;
/** A guest writes to its own stderr only to say why it dies, so one that writes more than this is killed. */
const MAX_STDERR_BYTES: number = 2 ** 20;

export const stateLost = (language: string): string =>
  `${language} was restarted, and what earlier calls defined or wrote is gone.`;

export const joinLines = (...parts: readonly (string | false | undefined)[]): string =>
  parts.flatMap((part) => (part ? part.trimEnd() || [] : [])).join("\n");

/** One guest, from its start to its end. */
export class Sandbox {
  /** Rejects if the guest could not start. */
  readonly ready: Promise<void>;
  /** Resolves when its process has gone. */
  readonly gone: Promise<unknown>;
  heldBytes: number;
  readonly #launcher: Launcher;
  readonly #guest: Guest;
  readonly #inbox: Inbox;
  #stderr: string = "";
  #outputSoFar: string = "";
  #whyClosed: string | undefined;

  /** `onMeasured` is called when `heldBytes` is new. */
  constructor(launcher: Launcher, onMeasured?: () => void) {
    this.#launcher = launcher;
    this.heldBytes = launcher.startBytes;
    this.#guest = launcher.start((bytes) => {
      this.heldBytes = bytes;
      onMeasured?.();
    });
    const { child } = this.#guest;
    this.#inbox = new Inbox(child.stdout);
    this.gone = new Promise((resolve) => child.on("close", resolve));
    let stderrBytes = 0;
    const onStderr = (more: Buffer | Error): void => {
      const text = String(more);
      this.#stderr = (this.#stderr + text).slice(-4000);
      stderrBytes += text.length;
      if (stderrBytes > MAX_STDERR_BYTES) void this.close();
    };
    child.on("error", onStderr);
    child.stderr.on("data", onStderr);
    // A broken pipe shows as the end of the guest's replies.
    child.stdin.on("error", () => undefined);
    this.ready = this.#awaitStart();
    // The failure is reported to whoever runs code here, if anyone does.
    this.ready.catch(() => undefined);
  }

  get isAlive(): boolean {
    const { killed, exitCode, signalCode } = this.#guest.child;
    return !killed && exitCode === null && signalCode === null;
  }

  async run(code: string, files: Iterable<ToolFile> = []): Promise<ToolResult> {
    await this.ready;
    const { language, limits } = this.#launcher;
    let late: string | undefined;
    let timer = setTimeout(() => {
      late = `[ERROR] Timed out after ${limits.timeoutSeconds} seconds.`;
      this.#guest.interrupt();
      timer = setTimeout(() => this.close(), GRACE_MS);
    }, limits.timeoutSeconds * 1000);
    this.#outputSoFar = "";
    this.#guest.wake();
    const roomNote = this.#sendFiles(files);
    this.#send({ type: "run", code });
    const reply = await this.#receive();
    clearTimeout(timer);

    if (reply?.message.type === "result") {
      const { message, files, misnamed } = reply;
      const renameNote =
        misnamed.length > 0 && `[WARN] Not handed to the user until given plainer names: ${JSON.stringify(misnamed)}`;
      const output = joinLines(message.output, roomNote, message.notes, renameNote, late);
      return { output, failed: message.failed || late !== undefined, ...(files.length > 0 && { files }) };
    }
    await this.close();
    const ranOut = this.#guest.ranOutOfMemory(this.#stderr);
    const death = ranOut ? `[ERROR] Out of memory (${limits.memoryMb} MB).` : `[ERROR] ${language} crashed.`;
    const cause = late ?? this.#whyClosed ?? death;
    const lastOutput = reply?.message.type === "crash" ? reply.message.output : this.#outputSoFar;
    return { output: joinLines(lastOutput, `${cause} ${stateLost(language)}`), failed: true };
  }

  rest(): void {
    if (this.isAlive) this.#guest.rest();
  }

  /** `cause` is what the model reads, if a call is running. */
  async close(cause?: string): Promise<void> {
    this.#whyClosed ??= cause;
    if (this.isAlive) this.#guest.kill();
    // Unread output would keep the process from being reported as closed.
    this.#guest.child.stdout.destroy();
    this.#guest.child.stdin.destroy();
    await this.gone;
  }

  async #awaitStart(): Promise<void> {
    const timer = setTimeout(() => this.close(), START_TIMEOUT_MS);
    const reply = await this.#receive();
    clearTimeout(timer);
    if (reply?.message.type === "ready") return;
    await this.close();
    const cause = this.#stderr.trim().slice(-500) || "it gave no reason";
    throw new Error(`The ${this.#launcher.language} sandbox did not start (${cause}).`);
  }

  /** Returns a warning about files too large for the disk. Sending them would kill the guest after every restart. */
  #sendFiles(files: Iterable<ToolFile>): string | false {
    const { diskMb } = this.#launcher;
    let spareBytes = diskMb * 2 ** 20;
    const tooLarge: string[] = [];
    for (const { name, bytes } of files) {
      if (bytes.length > spareBytes) {
        tooLarge.push(name);
        continue;
      }
      spareBytes -= bytes.length;
      this.#send({ type: "file", name, size: bytes.length });
      this.#guest.child.stdin.write(bytes);
    }
    return (
      tooLarge.length > 0 && `[WARN] /mnt/data holds ${diskMb} MB, too little for the user's ${tooLarge.join(", ")}.`
    );
  }

  #send(message: ToGuest): void {
    this.#guest.child.stdin.write(toJsonLine(message));
  }

  #receive(): Promise<GuestReply | undefined> {
    const onProgress = ({ output, residentBytes }: Progress): void => {
      this.#outputSoFar = output;
      if (residentBytes !== undefined) this.#guest.noteResidentBytes?.(residentBytes);
    };
    return readReply(this.#inbox, this.#launcher.limits.outputCharacters, onProgress).catch(() => undefined);
  }
}

/** Runs `code` in a sandbox of its own, and gives what it printed. Rejects with the cause if that fails. */
export async function runOnce(launcher: Launcher, code: string, signal: AbortSignal): Promise<string> {
  signal.throwIfAborted();
  const sandbox = new Sandbox(launcher);
  const close = (): Promise<void> => sandbox.close();
  signal.addEventListener("abort", close);
  try {
    const { output, failed } = await sandbox.run(code);
    if (failed) throw new Error(`The ${launcher.language} sandbox failed its first call (${output}).`);
    return output;
  } finally {
    signal.removeEventListener("abort", close);
    await close();
  }
}
