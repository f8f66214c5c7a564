import type { MemoryPlan } from "./memory/memory-plan.ts";
import { copyAsFloats, relativeGap } from "./sampling/logits.ts";
import type { Signature } from "./signature.ts";
import type { Decoder } from "./stepper.ts";

/** A replay runs the same kernels, so it may differ from a plain run by little more than rounding. */
const TOLERANCE: number = 0.01;
const FIRST_POSITION: number = 2;
/** A provider may run plainly a few times before it records. */
const STEPS: number = 5;

/**
 * Starts replaying, and throws unless replays agree with plain steps: a recording that has frozen an input
 * still gives plausible logits. Recordings are made at the first positions, where a sliding window hides nothing, so
 * they are tried again where it hides half of the past.
 */
export function proveReplay(decoder: Decoder, signature: Signature, { slots, contextTokens }: MemoryPlan): void {
  const ids = (from: number, to: number): number[] =>
    Array.from({ length: to - from }, (_, at) => (from + at) % signature.logits.vocabulary);
  const stepsFrom = (slot: number, filledTokens: number, start: number): Float32Array[] => {
    for (let at = filledTokens; at < start; at += decoder.chunkTokens)
      decoder.step(slot, ids(at, Math.min(at + decoder.chunkTokens, start)), at);
    return ids(start, start + STEPS).map((id, at) => copyAsFloats(decoder.step(slot, [id], start + at)));
  };
  const nearEnd = FIRST_POSITION + STEPS;
  const farStart = Math.min(2 * signature.windowTokens, contextTokens - STEPS);
  const decode = (slot: number): Float32Array[] => [
    ...stepsFrom(slot, 0, FIRST_POSITION),
    ...(farStart > FIRST_POSITION ? stepsFrom(slot, nearEnd, farStart) : []),
  ];

  const inPairs = (): Float32Array[] =>
    ids(0, STEPS).flatMap((id, pastTokens) => {
      const slices = [0, 1].map((slot) => ({ slot, ids: [id + slot], pastTokens, rows: 1 }));
      return decoder.stepAll(slices).flat().map(copyAsFloats);
    });
  // A graph that takes one slice has a recording for each slot. One that takes more has one for each number of them.
  const isBatched = decoder.limits.slices > 1;
  const trials = (): Float32Array[] =>
    isBatched ? [...decode(0), ...inPairs()] : Array.from({ length: slots }, (_, slot) => decode(slot)).flat();

  const expected = isBatched ? trials() : decode(0);
  decoder.startReplaying();
  const isFaithful = (row: Float32Array, at: number): boolean =>
    relativeGap(expected[at % expected.length] as Float32Array, row) < TOLERANCE;
  if (!trials().every(isFaithful)) throw new Error("A replayed step differs from a plain one.");
}
