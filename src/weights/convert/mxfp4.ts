/** MXFP4 keeps 32 four-bit floats, low nibble first, for each power-of-two scale. Only CUDA computes with it. */
import type { Band } from "./matrix.ts";
import { largestOf, type Quantised, quantise } from "./quantise.ts";

export const MXFP4_BLOCK: number = 32;
export const MXFP4_BLOCK_BYTES: number = 16;

/** Twice the value of each code, which makes all of them integers. */
const DOUBLED: readonly number[] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];
/** What a doubled value is multiplied by, for each exponent byte. */
const UNITS: Float64Array = Float64Array.from({ length: 256 }, (_, exponent) => 2 ** (exponent - 128));

/**
 * Sixteen even levels cannot hold those values, so each block takes the best of six roundings, named here by the size
 * of a level. On Gaussian weights their error is within a hundredth of that of all 36 roundings that differ.
 */
const LEVEL_SIZES: readonly number[] = [0.93, -0.93, 1.46, -1.46, 1.34, -1.85];
const ROUNDINGS: number = LEVEL_SIZES.length;
const levelOf = (rounding: number, code: number): number =>
  Math.min(Math.max(Math.round((DOUBLED[code] as number) / (LEVEL_SIZES[rounding] as number)), -8), 7);

/** For each rounding and byte, the byte that takes its place. */
const RECODED: Uint8Array = Uint8Array.from(
  { length: ROUNDINGS * 256 },
  (_, at) => (levelOf(at >> 8, at & 15) + 8) | ((levelOf(at >> 8, (at >> 4) & 15) + 8) << 4),
);

/** For each byte and rounding, Σ value × level above Σ level², so that one addition keeps both sums. */
const SUMS: Int32Array = Int32Array.from({ length: 256 * ROUNDINGS }, (_, at) => {
  const [byte, rounding] = [Math.floor(at / ROUNDINGS), at % ROUNDINGS];
  const sumsOf = (code: number): number =>
    levelOf(rounding, code) * ((DOUBLED[code] as number) * 0x10000 + levelOf(rounding, code));
  return sumsOf(byte & 15) + sumsOf(byte >> 4);
});

export const mxfp4Band = (codes: Uint8Array, exponents: Uint8Array): Band => ({
  floats: () => toFloats(codes, exponents),
  quantised(format) {
    if (format.bits === 8) return toInt8(toFloats(codes, exponents), format.blockSize);
    return format.blockSize === MXFP4_BLOCK ? toInt4(codes, exponents) : quantise(toFloats(codes, exponents), format);
  },
});

function toFloats(codes: Uint8Array, exponents: Uint8Array): Float32Array {
  const floats = new Float32Array(codes.length * 2);
  for (let at = 0; at < codes.length; at += 1) {
    const byte = codes[at] as number;
    const unit = UNITS[exponents[at >> 4] as number] as number;
    floats[2 * at] = (DOUBLED[byte & 15] as number) * unit;
    floats[2 * at + 1] = (DOUBLED[byte >> 4] as number) * unit;
  }
  return floats;
}

/**
 * With a power of two as the scale, 8 bits hold a block's values with three bits to spare. So this is exact unless
 * blocks that are joined differ in scale by more than 8 times, and then no value moves by over 1/128 of the largest.
 */
function toInt8(floats: Float32Array, blockSize: number): Quantised {
  const levels = new Uint8Array(floats.length);
  const scales = new Float32Array(floats.length / blockSize);
  for (let block = 0; block < scales.length; block += 1) {
    const start = block * blockSize;
    const end = start + blockSize;
    const largest = Math.abs(largestOf(floats, start, end));
    const scale = largest === 0 ? 0 : 2 ** Math.ceil(Math.log2(largest / 127));
    const perLevel = largest === 0 ? 0 : 1 / scale;
    scales[block] = scale;
    for (let at = start; at < end; at += 1) levels[at] = (floats[at] as number) * perLevel + 128.5;
  }
  return { levels, scales };
}

/** Least squares, as in `quantise`, but on the codes, by table. */
function toInt4(codes: Uint8Array, exponents: Uint8Array): Quantised {
  const levels = new Uint8Array(codes.length);
  const scales = new Float32Array(exponents.length);
  for (let block = 0; block < scales.length; block += 1) {
    const start = block * MXFP4_BLOCK_BYTES;
    const end = start + MXFP4_BLOCK_BYTES;
    let chosen = 0;
    let products = 0;
    let squares = 1;
    for (let rounding = 0; rounding < ROUNDINGS; rounding += 1) {
      let sums = 0;
      for (let at = start; at < end; at += 1)
        sums = (sums + (SUMS[(codes[at] as number) * ROUNDINGS + rounding] as number)) | 0;
      if ((sums >> 16) * (sums >> 16) * squares <= products * products * (sums & 0xffff)) continue;
      chosen = rounding;
      products = sums >> 16;
      squares = sums & 0xffff;
    }
    scales[block] = (products / squares) * (UNITS[exponents[block] as number] as number);
    for (let at = start; at < end; at += 1) levels[at] = RECODED[(chosen << 8) | (codes[at] as number)] as number;
  }
  return { levels, scales };
}
