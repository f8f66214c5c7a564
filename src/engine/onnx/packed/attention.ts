import type { Pointer } from "../c-api.ts";
import type { Session } from "../session.ts";
import type { Feed } from "../step-buffers.ts";
import type { Slice } from "../stepper.ts";

/** The cache of a packed graph, and what its attention needs to tell the sequences apart. */
export interface PackedAttention {
  /** A binding that has the cache, where the graph takes one. */
  newBinding(session: Session): Pointer;
  /** Readies a step, and returns the inputs that it adds. A recorded step's inputs must serve any later lengths. */
  begin(slices: readonly Slice[], isRecorded: boolean): Feed[];
  copyPrefix(from: number, to: number, tokens: number): number;
  /** Layers with a sliding window give up all of the slot's blocks but these, named by their place in the sequence. */
  keepWindowed(slot: number, blocks: readonly number[]): void;
}
