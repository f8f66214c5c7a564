import { expect, test } from "vitest";
import { adjust } from "../../src/engine/onnx/sampling/adjust.ts";

const PLAIN = { temperature: 1, topP: 1, topK: 0 };
/** Token 0 has been generated three times, and token 2 once. */
const GENERATED = new Map([
  [0, 3],
  [2, 1],
]);
const BIAS = new Map([
  [1, -100],
  [2, 0.5],
]);
const ROWS = {
  float32: () => Float32Array.of(1, 2, -0.5, 4),
  float16: () => Uint16Array.of(0x3c00, 0x4000, 0xb800, 0x4400),
};

test.each([
  ["a bias is added", { logitBias: BIAS }, undefined, [1, -98, 0, 4]],
  ["a presence penalty is taken once", { presencePenalty: 0.5 }, undefined, [0.5, 2, -1, 4]],
  ["a frequency penalty is taken for each time", { frequencyPenalty: 0.25 }, undefined, [0.25, 2, -0.75, 4]],
  ["a negative penalty favours repeats", { frequencyPenalty: -1 }, undefined, [4, 2, 0.5, 4]],
  ["a mask rules out the rest", {}, Uint32Array.of(0b0101), [1, -Infinity, -0.5, -Infinity]],
  [
    "all of them add up, and no bias brings back what the mask rules out",
    { logitBias: new Map([...BIAS, [3, 100]]), presencePenalty: 0.5, frequencyPenalty: 0.25 },
    Uint32Array.of(0b0111),
    [-0.25, -98, -0.75, -Infinity],
  ],
])("%s, in a copy of the row", (_, sampling, allowed, expected) => {
  for (const rowOf of Object.values(ROWS)) {
    const row = rowOf();
    expect([...adjust(row, { ...PLAIN, ...sampling }, GENERATED, allowed)]).toEqual(expected);
    expect(row).toEqual(rowOf());
  }
});

test("a row that needs no change is not copied", () => {
  const row = ROWS.float16();
  expect(adjust(row, { ...PLAIN, logitBias: new Map(), presencePenalty: 0 }, GENERATED, undefined)).toBe(row);
});

test("a mask is read across its words, and the padding of a row beyond it is ruled out", () => {
  const row = adjust(new Float32Array(140), PLAIN, new Map(), Uint32Array.of(0x80000001, 0, 0xffffffff, 0b10));
  const thirdWord = Array.from({ length: 32 }, (_, bit) => 64 + bit);
  expect([...row.keys()].filter((id) => row[id] !== -Infinity)).toEqual([0, 31, ...thirdWord, 97]);
});
