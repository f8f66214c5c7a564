/** The three ways in which a matrix lies in the weight file. */
import { unconvertible } from "../errors.ts";
import { narrowFloats } from "../float16.ts";
import { ELEMENT } from "../onnx-proto.ts";
import type { GraphWriter, Put, Region } from "./graph-writer.ts";
import { type Matrix, transposed } from "./matrix.ts";
import type { BlockFormat } from "./quantise.ts";

export interface QuantisedRegions {
  readonly levels: Region;
  readonly scales: Region;
  readonly format: BlockFormat;
}

const floatBytes = (float: number): number => (float === ELEMENT.float16 ? 2 : 4);

function asElement(float: number, values: Float32Array): Float32Array | Uint16Array {
  if (float === ELEMENT.float32) return values;
  const halves = narrowFloats(values);
  if (halves === undefined) throw unconvertible("it has a weight too large for float16", "Use another --precision.");
  return halves;
}

function appenderTo(region: Region): (put: Put, values: ArrayBufferView) => void {
  let filled = 0;
  return (put, values) => {
    put(region, filled, values);
    filled += values.byteLength;
  };
}

export function storeRows(writer: GraphWriter, float: number, matrix: Matrix): Region {
  const region = writer.reserve(matrix.rows * matrix.columns * floatBytes(float));
  const append = appenderTo(region);
  writer.fill(matrix, (band, put) => append(put, asElement(float, band.floats())));
  return region;
}

/** As MatMul takes it. A Transpose node would be folded at load, into a second copy in memory. */
export function storeColumns(writer: GraphWriter, float: number, matrix: Matrix): Region {
  const { rows, columns } = matrix;
  const region = writer.reserve(rows * columns * floatBytes(float));
  let firstRow = 0;
  writer.fill(matrix, (band, put) => {
    const values = asElement(float, transposed(band.floats(), columns));
    const height = values.length / columns;
    for (let column = 0; column < columns; column += 1)
      put(
        region,
        (column * rows + firstRow) * floatBytes(float),
        values.subarray(column * height, (column + 1) * height),
      );
    firstRow += height;
  });
  return region;
}

export function storeQuantised(
  writer: GraphWriter,
  float: number,
  matrix: Matrix,
  format: BlockFormat,
): QuantisedRegions {
  const count = matrix.rows * matrix.columns;
  const levels = writer.reserve((count * format.bits) / 8);
  const scales = writer.reserve((count / format.blockSize) * floatBytes(float));
  const [appendLevels, appendScales] = [appenderTo(levels), appenderTo(scales)];
  writer.fill(matrix, (band, put) => {
    const quantised = band.quantised(format);
    appendLevels(put, quantised.levels);
    appendScales(put, asElement(float, quantised.scales));
  });
  return { levels, scales, format };
}
