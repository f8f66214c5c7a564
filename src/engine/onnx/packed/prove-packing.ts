import { floatsOf, type Logits, relativeGap } from "../logits.ts";
import type { Decoder } from "../stepper.ts";
import { Unpackable } from "./graph-editor.ts";

/** Of the logits' range, for the best row. Other batch sizes take other kernels, and a near tie of experts moves a row. */
const TOLERANCE: number = 0.03;
const TOKENS: number = 4;

/**
 * Throws unless a sequence has the same logits alone as it has behind another one. They would differ in a graph in which
 * something besides attention looks at its neighbours, or at its place in the row.
 */
export function provePacking(decoder: Decoder, vocabulary: number): void {
  const ids = (first: number): number[] => Array.from({ length: TOKENS }, (_, at) => (first + at * 37) % vocabulary);
  const alone = ids(11).map((id, at) => floatsOf(decoder.step(0, [id], at)));
  const slice = { slot: 0, ids: ids(11), pastTokens: 0, rows: TOKENS };
  const ahead = decoder.limits.slices > 1 ? [{ slot: 1, ids: ids(5), pastTokens: 0, rows: 1 }] : [];
  const packed = decoder.stepAll([...ahead, slice]).at(-1) as Logits[];
  const gaps = packed.map((row, at) => relativeGap(alone[at] as Float32Array, floatsOf(row)));
  if (!(Math.min(...gaps.slice(1)) < TOLERANCE)) throw new Unpackable("its logits change when it is packed");
}
