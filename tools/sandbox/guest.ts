import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { availableParallelism } from "node:os";

/** A sandboxed process that exchanges the messages of protocol.ts. */
export interface Guest {
  readonly child: ChildProcessWithoutNullStreams;
  /** Asks the running cell to stop. */
  interrupt(): void;
  rest(): void;
  wake(): void;
  kill(): void;
  /** Takes the guest's own report of its memory, for systems where that cannot be read from outside. */
  noteResidentBytes?(bytes: number): void;
  /** Called after it has exited, with the end of its stderr. */
  ranOutOfMemory(stderr: string): boolean;
}

export interface CallLimits {
  readonly timeoutSeconds: number;
  readonly memoryMb: number;
  readonly outputCharacters: number;
}

/** One kind of sandbox. */
export interface Launcher {
  /** As the model reads it: "Python". */
  readonly language: string;
  /** What the model calls to see a value: "print()". */
  readonly printer: string;
  readonly limits: CallLimits;
  /** What `/mnt/data` holds. */
  readonly diskMb: number;
  /** How many to keep started. */
  readonly warm: number;
  /** The memory that a sandbox counts for until it has been measured. */
  readonly startBytes: number;
  /** Unlimited if left out. */
  readonly startsAtOnce?: number;
  /** `onMeasured` is told, now and then, how much memory the guest holds. */
  start(onMeasured: (bytes: number) => void): Guest;
}

/** A start keeps a core busy. The other half of the cores are left to the engine, and to other keys' requests. */
export const STARTS_AT_ONCE: number = Math.ceil(availableParallelism() / 2);
