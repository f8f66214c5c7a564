import type { Logits } from "./sampling/logits.ts";
import type { Session } from "./session.ts";

export const MAX_DRAFT_TOKENS: number = 16;
export const MAX_REWIND_POINTS: number = 4;

/** One sequence's part of a step: `ids`, to be computed after the first `pastTokens` of a slot. */
export interface Slice {
  readonly slot: number;
  readonly ids: readonly number[];
  readonly pastTokens: number;
  /** How many of its last positions need logits. At least 1. */
  readonly rows: number;
  /** Positions, computed or not yet, at which a later prompt is likely to resume. */
  readonly rewindPoints?: readonly number[];
}

/** What one step can hold, over all its slices. */
export interface StepLimits {
  readonly slices: number;
  readonly rows: number;
  /** Its slices times the length of the longest, on a device that pads them all to that. */
  readonly paddedTokens?: number;
}

export interface Stepper {
  /** How many tokens of prompts a step takes. */
  readonly chunkTokens: number;
  readonly limits: StepLimits;
  /** How many tokens the slots may hold together, rejected drafts aside. It is enough for the longest sequence. */
  readonly poolTokens: number;
  /** One forward pass. Gives each slice its rows, which are valid until the next step. */
  stepAll(slices: readonly Slice[]): Logits[][];
  /**
   * Copies up to `tokens` of slot `from` to slot `to`, and returns how many were copied. Steps may resume there. The
   * rest of `to` is freed. With `from` equal to `to`, it truncates the slot, which cannot fail.
   */
  copyPrefix(from: number, to: number, tokens: number): number;
  /** The latest position, up to `tokens`, at which a slot can resume. Sliding windows do not keep all of its past. */
  resumableTokens(slot: number, tokens: number): number;
}

/** The sizes of the host tensors that a step gave the graph and took from it. */
export interface Traffic {
  sentBytes: number;
  readBytes: number;
}

export interface Decoder extends Stepper {
  readonly lastTraffic: Traffic;
  /** A step of one slice, for its last row. */
  step(slot: number, ids: readonly number[], pastTokens: number): Logits;
  /** From now on, steps of one token a slice are recorded and replayed. The session must have capture on. */
  startReplaying(): void;
}

/** A chunk is long enough to prefill at full speed, and short enough not to delay other runs or a cancellation. */
export const chunkOn = ({ isOnHost }: { isOnHost: boolean }): { tokens: number; logitsBytes: number } =>
  isOnHost ? { tokens: 128, logitsBytes: 48 * 2 ** 20 } : { tokens: 512, logitsBytes: 120 * 2 ** 20 };

/** A decoder that is loaded, but has not run its self-tests. */
export interface OpenedDecoder {
  readonly session: Session;
  readonly decoder: Decoder;
  close(): void;
}
