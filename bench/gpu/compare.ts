/** Whether a GPU's logits are right. Each scenario has its own verdict, so that sound rows cannot outvote a fault. */
import { copyAsFloats, relativeGap } from "../../src/engine/onnx/sampling/logits.ts";

/** Of the logits' range, for a scenario's median row. A near tie between two experts can move a single row by 0.2. */
const CPU_TOLERANCE = 0.02;
/** Two slots of one GPU run the same kernels on the same numbers. */
const SLOT_TOLERANCE = 0.002;
const ROWS = 7;
const CHUNK_TOKENS = 8;

export const promptOf = (tokens, vocabulary) => Array.from({ length: tokens }, (_, at) => (at * 37) % vocabulary);

/** From here on, a window hides two thirds of the past. */
const farStartOf = (shape) => 3 * shape.window;

/** What `rowsOf` needs of a decoder. */
export const roomFor = (shape) => ({ slots: 2, contextTokens: farStartOf(shape) + ROWS * (CHUNK_TOKENS + 2) });

/** Two sequences in each step, at different lengths, one of them with a draft. */
function batchedRows(decoder, ids) {
  return Array.from({ length: ROWS }, (_, at) => {
    const slice = (slot, tokens) => ({
      slot,
      ids: ids.slice(slot + at * tokens).slice(0, tokens),
      pastTokens: at * tokens,
      rows: tokens,
    });
    return copyAsFloats(decoder.stepAll([slice(0, 1), slice(1, 3)])[1][0]);
  });
}

/** Runs every scenario, and returns the rows of logits of each. */
export function rowsOf(decoder, shape) {
  const ids = promptOf(roomFor(shape).contextTokens, shape.vocabulary);
  let filled = 0;
  const extend = (tokens, slot = 0) => {
    const logits = decoder.step(slot, ids.slice(filled, filled + tokens), filled);
    filled += tokens;
    return copyAsFloats(logits);
  };
  const rows = (tokens, slot) => Array.from({ length: ROWS }, () => extend(tokens, slot));

  const [nearPrefills, nearSteps] = [rows(CHUNK_TOKENS), rows(1)];
  while (filled < farStartOf(shape)) extend(Math.min(decoder.chunkTokens, farStartOf(shape) - filled));
  const [farSteps, farPrefills] = [rows(1), rows(CHUNK_TOKENS)];
  // A paged cache shares whole blocks only, and the slots compute the rest alike.
  filled = decoder.copyPrefix(0, 1, filled);
  const source = rows(1);
  filled -= ROWS;
  const copy = rows(1, 1);
  return { nearPrefills, nearSteps, farSteps, farPrefills, source, copy, batched: batchedRows(decoder, ids) };
}

function verdict(scenario, expected, actual, tolerance) {
  const gaps = expected.map((row, at) => relativeGap(row, actual[at])).sort((a, b) => a - b);
  const median = gaps[gaps.length >> 1];
  const agrees = median < tolerance && gaps.every(Number.isFinite);
  return { scenario, median, largest: Math.max(...gaps), tolerance, agrees };
}

export const judge = (cpu, gpu) => [
  verdict("first prefills", cpu.nearPrefills, gpu.nearPrefills, CPU_TOLERANCE),
  verdict("first steps", cpu.nearSteps, gpu.nearSteps, CPU_TOLERANCE),
  verdict("steps past the window", cpu.farSteps, gpu.farSteps, CPU_TOLERANCE),
  verdict("prefills past the window", cpu.farPrefills, gpu.farPrefills, CPU_TOLERANCE),
  verdict("steps of two sequences, with drafts", cpu.batched, gpu.batched, CPU_TOLERANCE),
  verdict("a copied slot, against its source", gpu.source, gpu.copy, SLOT_TOLERANCE),
];
