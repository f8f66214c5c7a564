/** What the runtime and a sandbox say to each other: a memory snapshot on stdin, then JSON lines both ways. */

/** The sandbox's one argument. */
export interface GuestOptions {
  readonly pyodideFolder: string;
  readonly snapshotBytes: number;
  readonly outputCharacters: number;
  readonly maxResidentBytes: number;
}

export type ToGuest = { readonly type: "run"; readonly code: string } | { readonly type: "interrupt" };

export type FromGuest =
  | { readonly type: "ready" }
  | { readonly type: "result"; output: string; failed: boolean }
  | { readonly type: "crash"; output: string };

export const OUT_OF_MEMORY_EXIT: number = 86;
