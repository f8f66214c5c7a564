/**
 * What the runtime and a guest say to each other on its stdin and stdout: one line of JSON for each message. The
 * bytes of a file follow its line. Guests import this module too.
 */

interface FileHeader {
  readonly type: "file";
  readonly name: string;
  readonly size: number;
}

export type ToGuest = FileHeader | { readonly type: "run"; readonly code: string };

/** The state of a running call. If the guest is then killed, this is all that is left of its output. */
export interface Progress {
  readonly type: "progress";
  readonly output: string;
  readonly residentBytes?: number;
}

/** `ready` comes once. Each `run` is answered by any progress and files and then a `result`, or by a `crash`. */
export type FromGuest =
  | { readonly type: "ready" }
  | Progress
  | FileHeader
  | { readonly type: "result"; readonly output: string; readonly failed: boolean; readonly notes?: string }
  | { readonly type: "crash"; readonly output: string };

/** How much one call may hand back. */
export const FILE_LIMITS: { readonly count: number; readonly bytes: number } = { count: 20, bytes: 32 * 2 ** 20 };

/** A guest may send this many reports of progress at once, and one more for each interval that passes. */
export const PROGRESS_LIMITS: { readonly burst: number; readonly intervalMs: number } = { burst: 32, intervalMs: 50 };

/** A paused guest that uses this much CPU time has found a way to keep running, and is killed. */
export const RESTING_CPU_MS: number = 2000;
export const RESTING_WATCH_INTERVAL_MS: number = 1000;

export const toJsonLine = (message: object): string => `${JSON.stringify(message)}\n`;
