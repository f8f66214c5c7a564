/** ggml's tensor types. The quantisers round as llama.cpp's do, in float32, so that the bytes are the same. */
import { narrowFloats } from "../../../../src/weights/float16.ts";

const { abs, fround } = Math;
const BLOCK = 32;

const f16 = (values) => new Uint8Array(narrowFloats(values).buffer);

/** A block is a half-precision scale, and then its levels. */
const scaledBlocks = (blockBytes, scaleOf, writeLevels) => (values) => {
  const scales = new Float32Array(values.length / BLOCK);
  const bytes = Buffer.alloc(scales.length * blockBytes);
  for (let from = 0, to = 0; from < values.length; from += BLOCK, to += blockBytes) {
    let largest = 0;
    for (let at = from; at < from + BLOCK; at += 1) if (abs(values[at]) > abs(largest)) largest = values[at];
    const scale = fround(scaleOf(largest));
    scales[from / BLOCK] = scale;
    writeLevels(values, from, scale === 0 ? 0 : fround(1 / scale), bytes, to + 2);
  }
  for (const [block, half] of narrowFloats(scales).entries()) bytes.writeUInt16LE(half, block * blockBytes);
  return bytes;
};

const nibble = (value, inverse) => Math.min(15, fround(fround(value * inverse) + 8.5) | 0);

function nibbles(values, from, inverse, bytes, to) {
  for (let at = 0; at < 16; at += 1)
    bytes[to + at] = nibble(values[from + at], inverse) | (nibble(values[from + at + 16], inverse) << 4);
}

function signedBytes(values, from, inverse, bytes, to) {
  for (let at = 0; at < BLOCK; at += 1) {
    const level = fround(values[from + at] * inverse);
    bytes[to + at] = Math.sign(level) * Math.round(abs(level));
  }
}

/** A checkpoint pairs neighbours in a byte and keeps exponents apart. ggml pairs weights 16 apart, after the exponent. */
function mxfp4({ blocks, exponents }) {
  const bytes = new Uint8Array(exponents.length * 17);
  for (let block = 0; block < exponents.length; block += 1) {
    bytes[block * 17] = exponents[block];
    for (let at = 0; at < 8; at += 1) {
      const low = blocks[block * 16 + at];
      const high = blocks[block * 16 + at + 8];
      bytes[block * 17 + 1 + 2 * at] = (low & 0x0f) | (high << 4);
      bytes[block * 17 + 2 + 2 * at] = (low >> 4) | (high & 0xf0);
    }
  }
  return bytes;
}

export const ENCODINGS = {
  f32: { id: 0, bits: 32, encode: (values) => new Uint8Array(values.buffer, values.byteOffset, values.byteLength) },
  f16: { id: 1, bits: 16, encode: f16 },
  q4_0: { id: 2, bits: 4.5, encode: scaledBlocks(18, (largest) => largest / -8, nibbles) },
  q8_0: { id: 8, bits: 8.5, encode: scaledBlocks(34, (largest) => abs(largest) / 127, signedBytes) },
  mxfp4: { id: 39, bits: 4.25, encode: mxfp4 },
};
