import { expect, test } from "vitest";
import { widenHalves } from "../../src/weights/float16.ts";

test("half-precision numbers are widened exactly", () => {
  expect([...widenHalves(Uint16Array.of(0x3c00, 0xc100, 0x7bff, 0x0001, 0xfc00, 0x7e00))]).toEqual([
    1,
    -2.5,
    65504,
    2 ** -24,
    -Infinity,
    NaN,
  ]);
});
