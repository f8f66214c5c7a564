/**
 * What the runtime and a guest say to each other on its stdin and stdout: one line of JSON for each message. The
 * bytes of a file follow its line. Guests import this module too.
 */

/** A change to `/mnt/data` before a call. An archive has no name, and a removal no bytes. */
export interface Transfer {
  readonly type: "file" | "archive" | "remove";
  readonly name: string;
  readonly bytes: Uint8Array;
}

/** A program to run in the place of code. Only Python's native sandbox can. */
export interface Command {
  readonly argv: readonly string[];
  readonly stdin?: string;
  /** Its working folder, relative to `/mnt/data`. */
  readonly folder?: string;
  /** It can only shorten the sandbox's own limit. */
  readonly timeoutSeconds?: number;
}

export interface Run {
  readonly type: "run";
  readonly code: string;
  readonly command?: Command;
  /** The runtime saves the container's files, so it wants to hear of removals, and wants the archive. */
  readonly isSaved: boolean;
}

export type ToGuest = (Omit<Transfer, "bytes"> & { readonly size: number }) | Run;

export interface GuestResult {
  readonly type: "result";
  /** Of a command, its stdout. */
  readonly output: string;
  readonly failed: boolean;
  readonly command?: { readonly stderr: string; readonly exitCode: number | null };
  readonly notes?: string;
  /** The pieces of an archive that came before this are a whole one. */
  readonly hasArchive?: boolean;
}

/** The state of a running call. If the guest is then killed, this is all that is left of its output. */
export interface Progress {
  readonly type: "progress";
  readonly output: string;
  readonly residentBytes?: number;
}

/** `ready` comes once. Each `run` is answered by any progress and changes to files and then a `result`, or by a `crash`. */
export type FromGuest =
  | { readonly type: "ready" }
  | Progress
  | { readonly type: "file"; readonly name: string; readonly size: number }
  | { readonly type: "archive"; readonly size: number }
  | { readonly type: "removed"; readonly name: string }
  | GuestResult
  | { readonly type: "crash"; readonly output: string };

/** How much one call may hand back. */
export const FILE_LIMITS = { count: 20, bytes: 32 * 2 ** 20, removals: 10_000, archiveBytes: 64 * 2 ** 20 } as const;
/** In the order that a guest takes them. */
export const FILE_LIMIT_ARGUMENTS: readonly number[] = Object.values(FILE_LIMITS);

/** A guest may send this many reports of progress at once, and one more for each interval that passes. */
export const PROGRESS_LIMITS: { readonly burst: number; readonly intervalMs: number } = { burst: 32, intervalMs: 50 };

/** A paused guest that uses this much CPU time has found a way to keep running, and is killed. */
export const RESTING_CPU_MS: number = 2000;
export const RESTING_WATCH_INTERVAL_MS: number = 1000;

export const toJsonLine = (message: object): string => `${JSON.stringify(message)}\n`;
