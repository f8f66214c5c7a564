import type { Sampling } from "../../engine.ts";
import { copyAsFloats, type Logits } from "./logits.ts";

/**
 * The logits to sample from: biased, penalised by how often each id was `generated`, and with all but the `allowed`
 * ruled out. A row that needs none of that is not copied.
 */
export function adjust(
  logits: Logits,
  { logitBias, presencePenalty = 0, frequencyPenalty = 0 }: Sampling,
  generated: ReadonlyMap<number, number>,
  allowed: Uint32Array | undefined,
): Logits {
  const isPenalised = presencePenalty !== 0 || frequencyPenalty !== 0;
  if (!logitBias?.size && !isPenalised && allowed === undefined) return logits;
  const row = copyAsFloats(logits);
  for (const [id, bias] of logitBias ?? []) row[id] = (row[id] as number) + bias;
  for (const [id, count] of isPenalised ? generated : [])
    row[id] = (row[id] as number) - presencePenalty - count * frequencyPenalty;
  if (allowed !== undefined) applyMask(row, allowed);
  return row;
}

function applyMask(row: Float32Array, allowed: Uint32Array): void {
  for (let first = 0; first < row.length; first += 32) {
    const word = allowed[first >> 5] ?? 0;
    if (word === 0) row.fill(Number.NEGATIVE_INFINITY, first, first + 32);
    else if (word !== 0xffffffff)
      for (let bit = 0; bit < 32; bit += 1) if (((word >>> bit) & 1) === 0) row[first + bit] = Number.NEGATIVE_INFINITY;
  }
}
