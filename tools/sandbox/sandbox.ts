import type { Call, ToolResult } from "../tool.ts";
import type { Guest, Launcher } from "./guest.ts";
import { Inbox } from "./inbox.ts";
import { type Command, type GuestResult, type Progress, type ToGuest, toJsonLine } from "./protocol.ts";
import { type GuestReply, readReply } from "./reply.ts";
import { SandboxFiles } from "./sandbox-files.ts";
import type { KeyName } from "./shares.ts";

/** How long an interrupted cell has to stop before its sandbox is killed. */
const GRACE_MS: number = 2000;
export const START_TIMEOUT_MS: number = 60_000;
/** A guest writes to its own stderr only to say why it dies, so one that writes more than this is killed. */
const MAX_STDERR_BYTES: number = 2 ** 20;

export interface Cell extends Omit<Call, "name"> {
  /** Runs in the place of `input`. The result's `output` then has only the runtime's warnings. */
  readonly command?: Command;
}

/** `isSaved` means that the container's files are stored, so that the next sandbox gets them. */
export const describeRestart = (language: string, isSaved: boolean): string =>
  isSaved
    ? "The container was restarted: its variables, its processes and /tmp are gone. " +
      "The files in /mnt/data are put back as the last call that finished left them."
    : `${language} was restarted, and what earlier calls defined or wrote is gone.`;

export const joinLines = (...parts: readonly (string | false | undefined)[]): string =>
  parts.flatMap((part) => (part ? part.trimEnd() || [] : [])).join("\n");

function toResult(message: GuestResult, reply: GuestReply, warnings: string, timedOut: string | false): ToolResult {
  const { files, misnamed } = reply;
  const renameNote =
    misnamed.length > 0 && `[WARN] Not handed to the user until given plainer names: ${JSON.stringify(misnamed)}`;
  return {
    output: joinLines(!message.command && message.output, warnings, message.notes, renameNote, timedOut),
    failed: message.failed || timedOut !== false,
    ...(message.command && { command: { stdout: message.output, ...message.command } }),
    ...(files.length > 0 && { files }),
  };
}

/** One guest, from its start to its end. */
export class Sandbox {
  /** Rejects if the guest could not start. */
  readonly ready: Promise<void>;
  /** Resolves when its process has gone. */
  readonly gone: Promise<unknown>;
  heldBytes: number;
  /** The key that it serves, once it is no longer a spare. */
  key: KeyName = null;
  readonly #launcher: Launcher;
  readonly #guest: Guest;
  readonly #inbox: Inbox;
  readonly #files: SandboxFiles = new SandboxFiles();
  #stderr: string = "";
  #outputSoFar: string = "";
  #whyClosed: string | undefined;
  #isClosed: boolean = false;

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
    return !this.#isClosed && !killed && exitCode === null && signalCode === null;
  }

  async run(cell: Cell): Promise<ToolResult> {
    await this.ready;
    const { language, limits } = this.#launcher;
    this.#guest.wake();
    const warnings = await this.#files.update(cell, this.#launcher.diskMb, ({ bytes, ...header }) => {
      this.#send({ ...header, size: bytes.length });
      this.#guest.child.stdin.write(bytes);
    });
    const timeoutSeconds = Math.min(cell.command?.timeoutSeconds ?? Infinity, limits.timeoutSeconds);
    const timedOut = `[ERROR] Timed out after ${timeoutSeconds} seconds.`;
    let isLate = false;
    // The guest ends a command by itself, so the interrupt is only for one that fails to.
    let timer = setTimeout(
      () => {
        isLate = true;
        this.#guest.interrupt();
        timer = setTimeout(() => this.close(), GRACE_MS);
      },
      limits.timeoutSeconds * 1000 + (cell.command ? GRACE_MS : 0),
    );
    this.#outputSoFar = "";
    const isSaved = cell.container !== undefined;
    const command = cell.command && { ...cell.command, timeoutSeconds };
    this.#send({ type: "run", code: command ? "" : cell.input, command, isSaved });
    const reply = await this.#receive();
    clearTimeout(timer);

    if (reply?.message.type === "result") {
      const { message, removed, archive } = reply;
      isLate ||= message.command?.exitCode === null;
      const result = toResult(message, reply, warnings, isLate && timedOut);
      return isSaved ? { ...result, changes: { identity: this.#files.nameChange(), removed, archive } } : result;
    }
    await this.close();
    const ranOut = this.#guest.ranOutOfMemory(this.#stderr);
    const death = ranOut ? `[ERROR] Out of memory (${limits.memoryMb} MB).` : `[ERROR] ${language} crashed.`;
    const cause = isLate ? timedOut : (this.#whyClosed ?? death);
    const lastOutput = reply?.message.type === "crash" ? reply.message.output : this.#outputSoFar;
    const output = joinLines(lastOutput, `${cause} ${describeRestart(language, isSaved)}`);
    return { output, failed: true, stateLost: true };
  }

  rest(): void {
    if (this.isAlive) this.#guest.rest();
  }

  /** `cause` is what the model reads, if a call is running. */
  async close(cause?: string): Promise<void> {
    this.#whyClosed ??= cause;
    if (this.isAlive) this.#guest.kill();
    this.#isClosed = true;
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
    const { output, failed } = await sandbox.run({ input: code });
    if (failed) throw new Error(`The ${launcher.language} sandbox failed its first call (${output}).`);
    return output;
  } finally {
    signal.removeEventListener("abort", close);
    await close();
  }
}
