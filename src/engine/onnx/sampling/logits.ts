import { halfValues, widenHalves } from "../../../weights/float16.ts";

/** One position's logits, as the graph gave them: float32, or the bits of float16. */
export type Logits = Float32Array | Uint16Array;

export const logitReader = (logits: Logits): ((id: number) => number) => {
  if (logits instanceof Float32Array) return (id) => logits[id] as number;
  const values = halfValues();
  return (id) => values[logits[id] as number] as number;
};

/** A copy, which outlives the next step. */
export const copyAsFloats = (logits: Logits): Float32Array =>
  logits instanceof Float32Array ? logits.slice() : widenHalves(logits);

/** Throws unless the largest value is finite and all are numbers. */
export function argmax(values: Float32Array): number {
  let [best, largest] = [0, Number.NEGATIVE_INFINITY];
  for (let index = 0; index < values.length && !Number.isNaN(largest); index += 1) {
    const value = values[index] as number;
    if (value <= largest) continue;
    best = index;
    largest = value;
  }
  if (!Number.isFinite(largest)) throw new Error("The model's logits are not finite numbers.");
  return best;
}

/** The largest difference between two rows, as a share of the first one's range. */
export function relativeGap(expected: Float32Array, actual: Float32Array): number {
  const largest = (of: (logit: number, id: number) => number): number =>
    expected.reduce((most, logit, id) => Math.max(most, of(logit, id)), Number.NEGATIVE_INFINITY);
  const range = largest((logit) => logit) + largest((logit) => -logit);
  return largest((logit, id) => Math.abs(logit - (actual[id] as number))) / range;
}
