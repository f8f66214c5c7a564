import type { Pointer } from "../c-api.ts";
import type { Session } from "../session.ts";
import type { Feed } from "../step-buffers.ts";
import type { Slice } from "../stepper.ts";

/** The cache of a packed graph, and what its attention needs to tell the sequences apart. */
export interface PackedAttention {
  /** Creates an I/O binding, with the cache bound if the graph takes it as an input. */
  newBinding(session: Session): Pointer;
  /** Readies a step, and returns the inputs that it adds. A recorded step's inputs must serve any later lengths. */
  begin(slices: readonly Slice[], isRecorded: boolean): Feed[];
  copyPrefix(from: number, to: number, tokens: number): number;
  /** Frees the slot's sliding-window blocks, except those at these indices in its sequence. */
  keepWindowed(slot: number, blocks: readonly number[]): void;
}
