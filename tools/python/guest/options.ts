/** What the runtime and the embedded sandbox share, besides the protocol of every sandbox. */
import type { ToGuest } from "../../sandbox/protocol.ts";

/** Where both sandboxes see the folder of wheels. One that arrives there later shows in those that are running. */
export const MOUNT: string = "/packages";

/** Paths on the host. */
export interface Folders {
  readonly pyodideFolder: string;
  readonly wheelsFolder: string | undefined;
}

/** The one argument of the script that makes a snapshot. */
export interface SnapshotOptions extends Folders {
  readonly kernelFolder: string;
  readonly importPath: readonly string[];
}

/** The sandbox's one argument. A memory snapshot of `snapshotBytes` comes first on its stdin. */
export interface GuestOptions extends Folders {
  readonly snapshotBytes: number;
  readonly outputCharacters: number;
  readonly diskBytes: number;
  readonly maxResidentBytes: number;
}

/** Messages stand in for signals, which Windows lacks. A stopped process would also miss the runtime's end. */
export type ToSupervisor = ToGuest | { readonly type: "interrupt" } | { readonly type: "rest" };

export const OUT_OF_MEMORY_EXIT: number = 86;
