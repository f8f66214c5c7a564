/** MXFP4 keeps 32 four-bit floats, low nibble first, for each power-of-two scale. */
import type { Band } from "./matrix.ts";
import { findLargest, type Quantised, quantise } from "./quantise.ts";
import { notFinite, readBytes, type StoredTensor } from "./safetensors.ts";

export const MXFP4_BLOCK: number = 32;
export const MXFP4_BLOCK_BYTES: number = 16;
const NAN_EXPONENT: number = 255;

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
const roundedLevel = (rounding: number, code: number): number =>
  Math.min(Math.max(Math.round((DOUBLED[code] as number) / (LEVEL_SIZES[rounding] as number)), -8), 7);

/** For each rounding and byte, the byte that takes its place. */
const RECODED: Uint8Array = Uint8Array.from(
  { length: ROUNDINGS * 256 },
  (_, at) => (roundedLevel(at >> 8, at & 15) + 8) | ((roundedLevel(at >> 8, (at >> 4) & 15) + 8) << 4),
);

/** For each byte and rounding, Σ value × level above Σ level², so that one addition keeps both sums. */
const SUMS: Int32Array = Int32Array.from({ length: 256 * ROUNDINGS }, (_, at) => {
  const [byte, rounding] = [Math.floor(at / ROUNDINGS), at % ROUNDINGS];
  const sumsForCode = (code: number): number =>
    roundedLevel(rounding, code) * ((DOUBLED[code] as number) * 0x10000 + roundedLevel(rounding, code));
  return sumsForCode(byte & 15) + sumsForCode(byte >> 4);
});

/** 2^15 ÷ Σ level², which makes a gain an integer of up to 28 bits. */
const INVERSES: Float64Array = Float64Array.from(
  { length: MXFP4_BLOCK * 64 + 1 },
  (_, squares) => squares && 2 ** 15 / squares,
);

/** Refuses the one exponent that is not a number. */
export async function readExponents(scales: StoredTensor, first?: number, length?: number): Promise<Uint8Array> {
  const exponents = await readBytes(scales, first, length);
  if (Buffer.from(exponents.buffer).includes(NAN_EXPONENT)) throw notFinite(scales);
  return exponents;
}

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
    const largest = Math.abs(findLargest(floats, start, end));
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
  const sums = new Int32Array(ROUNDINGS);
  for (let block = 0; block < scales.length; block += 1) {
    const start = block * MXFP4_BLOCK_BYTES;
    sumBlock(codes, start, sums);
    // The rounding's number rides in the low bits of its gain, so that choosing takes no branch to mispredict.
    let best = 0;
    for (let rounding = 0; rounding < ROUNDINGS; rounding += 1) {
      const products = (sums[rounding] as number) >> 16;
      const gain = products * products * (INVERSES[(sums[rounding] as number) & 0xffff] as number);
      const excess = ((gain << 3) | rounding) - best;
      best += excess & ~(excess >> 31);
    }
    const chosen = sums[best & 7] as number;
    scales[block] = ((chosen >> 16) / (chosen & 0xffff || 1)) * (UNITS[exponents[block] as number] as number);
    const table = (best & 7) << 8;
    for (let at = start; at < start + MXFP4_BLOCK_BYTES; at += 1)
      levels[at] = RECODED[table | (codes[at] as number)] as number;
  }
  return { levels, scales };
}

/** Written out, so that the six sums stay in registers: gpt-oss-20b has 600 million blocks. */
function sumBlock(codes: Uint8Array, start: number, sums: Int32Array): void {
  let a = 0;
  let b = 0;
  let c = 0;
  let d = 0;
  let e = 0;
  let f = 0;
  for (let at = start; at < start + MXFP4_BLOCK_BYTES; at += 1) {
    const row = (codes[at] as number) * ROUNDINGS;
    a = (a + (SUMS[row] as number)) | 0;
    b = (b + (SUMS[row + 1] as number)) | 0;
    c = (c + (SUMS[row + 2] as number)) | 0;
    d = (d + (SUMS[row + 3] as number)) | 0;
    e = (e + (SUMS[row + 4] as number)) | 0;
    f = (f + (SUMS[row + 5] as number)) | 0;
  }
  sums[0] = a;
  sums[1] = b;
  sums[2] = c;
  sums[3] = d;
  sums[4] = e;
  sums[5] = f;
}
