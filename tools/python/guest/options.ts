/** What the runtime and the embedded sandbox share, besides the protocol of every sandbox. */
import type { ToGuest } from "../../sandbox/protocol.ts";

/** The sandbox's one argument. A memory snapshot of `snapshotBytes` comes first on its stdin. */
export interface GuestOptions {
  readonly pyodideFolder: string;
  readonly snapshotBytes: number;
  readonly outputCharacters: number;
  readonly diskBytes: number;
  readonly maxResidentBytes: number;
}

/** Messages stand in for signals, which Windows lacks. A stopped process would also miss the runtime's end. */
export type ToSupervisor = ToGuest | { readonly type: "interrupt" } | { readonly type: "rest" };

export const OUT_OF_MEMORY_EXIT: number = 86;
