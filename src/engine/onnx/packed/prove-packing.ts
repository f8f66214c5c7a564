import { copyAsFloats, type Logits, relativeGap } from "../sampling/logits.ts";
import type { Decoder, Slice } from "../stepper.ts";
import { Unpackable } from "./graph-editor.ts";

/** A share of the logits' range. Only the closest row must meet it: a near tie between experts can shift any row. */
const TOLERANCE: number = 0.02;
const TOKENS: number = 4;

/**
 * Throws unless a sequence has the same logits ahead of another one as behind it. They would differ in a graph in which
 * something besides attention looks at its neighbours, or at its place in the row. Both steps are of one size, since
 * another size takes other kernels, whose rounding a small quantised model magnifies to 5%.
 */
export function provePacking(decoder: Decoder, vocabulary: number): void {
  const [tried, other] = [0, 1].map((slot): Slice => {
    const ids = Array.from({ length: TOKENS }, (_, at) => (11 + 5 * slot + 37 * at) % vocabulary);
    return { slot, ids, pastTokens: 0, rows: TOKENS };
  }) as [Slice, Slice];
  const others = decoder.limits.slices > 1 ? [other] : [];
  const ahead = (decoder.stepAll([tried, ...others])[0] as Logits[]).map(copyAsFloats);
  if (others.length === 0) return;
  const behind = (decoder.stepAll([other, tried])[1] as Logits[]).map(copyAsFloats);
  const gaps = behind.map((row, at) => relativeGap(ahead[at] as Float32Array, row));
  if (!(Math.min(...gaps) < TOLERANCE)) throw new Unpackable("its logits change when it is packed");
}
