import { type BlockFormat, type Quantised, quantise } from "./quantise.ts";
import type { StoredTensor } from "./safetensors.ts";

/** Small enough that a conversion's memory does not depend on the model, and that signals are seen promptly. */
const BAND_WEIGHTS: number = 2 ** 20;

/** Some whole rows of a matrix, in memory. */
export interface Band {
  floats(): Float32Array;
  quantised(format: BlockFormat): Quantised;
}

/** A weight that is not read until it is written, and then a band at a time. A row is one output's. */
export interface Matrix {
  readonly rows: number;
  readonly columns: number;
  bands(): AsyncIterable<Band>;
  /** Where it lies, if a checkpoint has it row by row. MXFP4 has its scales apart. */
  readonly stored?: { readonly values: StoredTensor; readonly scales?: StoredTensor };
}

export const floatBand = (values: Float32Array): Band => ({
  floats: () => values,
  quantised: (format) => quantise(values, format),
});

export const banded = (
  rows: number,
  columns: number,
  read: (firstRow: number, rowCount: number) => Band | Promise<Band>,
): Matrix => ({
  rows,
  columns,
  async *bands() {
    const step = Math.ceil(BAND_WEIGHTS / columns);
    for (let row = 0; row < rows; row += step) yield read(row, Math.min(step, rows - row));
  },
});

/** Matrices of one width, one below the other. */
export const stacked = (parts: readonly Matrix[]): Matrix => ({
  rows: parts.reduce((sum, part) => sum + part.rows, 0),
  columns: parts[0]?.columns ?? 0,
  async *bands() {
    for (const part of parts) yield* part.bands();
  },
});

/** Works in strips, so that both sides stay in the processor's cache. */
export function transposed(values: Float32Array, columns: number): Float32Array {
  const rows = values.length / columns;
  const result = new Float32Array(values.length);
  for (let first = 0; first < rows; first += 16) {
    const end = Math.min(first + 16, rows);
    for (let column = 0; column < columns; column += 1)
      for (let row = first; row < end; row += 1) result[column * rows + row] = values[row * columns + column] as number;
  }
  return result;
}
