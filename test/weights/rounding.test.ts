import { uniformFloat64 } from "pure-rand/distribution/uniformFloat64";
import { xoroshiro128plus } from "pure-rand/generator/xoroshiro128plus";
import { expect, test } from "vitest";
import { mxfp4Band } from "../../src/weights/convert/mxfp4.ts";
import { quantise } from "../../src/weights/convert/quantise.ts";
import { halfValues, narrowFloats, widenHalves } from "../../src/weights/float16.ts";
import { slowTest } from "../support/slow.ts";

const generator = xoroshiro128plus(1);
const gaussian = () =>
  Math.sqrt(-2 * Math.log(1 - uniformFloat64(generator))) * Math.cos(2 * Math.PI * uniformFloat64(generator));
/** Their spread doubles from first to last, since MXFP4's error depends on where it lies between two powers of two. */
const WEIGHTS = Float32Array.from({ length: 2 ** 16 }, (_, at) => 0.02 * 2 ** (at / 2 ** 16) * gaussian());

/** As onnxruntime documents it. */
function restored({ levels, scales }, { bits, blockSize }) {
  const levelAt = (at) => (bits === 8 ? levels[at] - 128 : ((levels[at >> 1] >> (4 * (at & 1))) & 15) - 8);
  return Array.from({ length: scales.length * blockSize }, (_, at) => levelAt(at) * scales[Math.floor(at / blockSize)]);
}

const squares = (values) => values.reduce((sum, value) => sum + value ** 2, 0);
const errorOf = (exact, rounded) => Math.sqrt(squares(rounded.map((value, at) => value - exact[at])) / squares(exact));

/** The Open Compute Project's rounding to MXFP4. Returns the values that it keeps, and their band. */
function toMxfp4(weights) {
  const sizes = [0, 0.5, 1, 1.5, 2, 3, 4, 6];
  const [codes, exponents, values] = [new Uint8Array(weights.length / 2), new Uint8Array(weights.length / 32), []];
  for (const block of exponents.keys()) {
    const part = weights.subarray(32 * block, 32 * block + 32);
    exponents[block] = Math.floor(Math.log2(Math.max(...part.map(Math.abs)))) - 2 + 127;
    const scale = 2 ** (exponents[block] - 127);
    for (const weight of part) {
      const gaps = sizes.map((size) => Math.abs(size * scale - Math.abs(weight)));
      const code = gaps.indexOf(Math.min(...gaps));
      codes[values.length >> 1] |= (code | (weight < 0 ? 8 : 0)) << (4 * (values.length & 1));
      values.push(Math.sign(weight) * sizes[code] * scale);
    }
  }
  return { values, band: mxfp4Band(codes, exponents) };
}

const MXFP4 = toMxfp4(WEIGHTS);
const lossOf = ({ values, band }, format) => errorOf(values, restored(band.quantised(format), format));

test("searching a block's scale loses less than taking it from the largest weight", () => {
  const [plain, searched] = [false, true].map((searchesScales) => {
    const format = { bits: 4, blockSize: 32, searchesScales };
    return errorOf(WEIGHTS, restored(quantise(WEIGHTS, format), format));
  });
  expect(plain).toBeLessThan(0.09);
  expect(searched).toBeLessThan(0.97 * plain);
});

test.each([4, 8])("a block of zeros stays zero at %i bits", (bits) => {
  const format = { bits, blockSize: 32, searchesScales: true };
  for (const rounded of [
    quantise(new Float32Array(32), format),
    mxfp4Band(new Uint8Array(16), Uint8Array.of(127)).quantised(format),
  ])
    expect(restored(rounded, format).map(Math.abs)).toEqual(new Array(32).fill(0));
});

test.each([16, 64])("8 bits hold MXFP4 exactly, in blocks of %i", (blockSize) => {
  expect(lossOf(MXFP4, { bits: 8, blockSize })).toBe(0);
});

test("joined MXFP4 blocks are exact up to 8 times apart, and beyond that within 1/128 of the largest value", () => {
  const [format, codes] = [{ bits: 8, blockSize: 64 }, Uint8Array.from({ length: 32 }, (_, at) => (at % 16) * 17)];
  const gapAt = (exponent) => {
    const band = mxfp4Band(codes, Uint8Array.of(127, exponent));
    return Math.max(
      ...restored(band.quantised(format), format).map((value, at) => Math.abs(value - band.floats()[at])),
    );
  };
  expect([gapAt(124), gapAt(123)]).toEqual([0, 1 / 32]);
});

test("4 bits hold MXFP4 within 7 per cent, which plain rounding does not", () => {
  const format = { bits: 4, blockSize: 32, searchesScales: false };
  expect(lossOf(MXFP4, format)).toBeLessThan(0.07);
  expect(errorOf(MXFP4.values, restored(quantise(MXFP4.band.floats(), format), format))).toBeGreaterThan(0.07);
});

test("half-precision numbers are widened exactly", () => {
  const widened = widenHalves(Uint16Array.of(0x3c00, 0xc100, 0x7bff, 0x0001, 0xfc00, 0x7e00));
  expect([...widened]).toEqual([1, -2.5, 65504, 2 ** -24, -Infinity, NaN]);
});

slowTest("floats are narrowed to the nearest half, ties to the even one", () => {
  const [values, all] = [halfValues(), Array.from({ length: 0x7bff }, (_, bits) => bits)];
  const between = (share) =>
    narrowFloats(Float32Array.from(all, (bits) => -(values[bits] + share * (values[bits + 1] - values[bits]))));
  const negated = (bitsOf) => Uint16Array.from(all, (bits) => 0x8000 | bitsOf(bits));
  expect(between(0.49)).toEqual(negated((bits) => bits));
  expect(between(0.5)).toEqual(negated((bits) => bits + (bits & 1)));
  expect(between(0.51)).toEqual(negated((bits) => bits + 1));
  expect([65519, 65520].map((value) => narrowFloats(Float32Array.of(value))?.[0])).toEqual([0x7bff, undefined]);
});
