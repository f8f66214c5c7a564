import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { Sampler, seededRandom } from "../../src/engine/onnx/sampling/sampler.ts";
import { widenHalves } from "../../src/weights/float16.ts";
import { ELEMENT } from "../../src/weights/onnx-proto.ts";
import { isSlowTier } from "../support/slow.ts";

/** The textbook way, with a full sort: each token's probability. */
function probabilities(logits, { temperature, topK, topP }) {
  const sum = (entries) => entries.reduce((total, { weight }) => total + weight, 0);
  const best = Math.max(...logits);
  const ranked = [...logits].map((logit, id) => ({ id, weight: Math.exp((logit - best) / temperature) }));
  const topKept = ranked.sort((a, b) => b.weight - a.weight).slice(0, topK || undefined);
  let left = topP * sum(topKept);
  const kept = topKept.filter(({ weight }) => {
    left -= weight;
    return left + weight > 0;
  });
  const [result, total] = [new Array(logits.length).fill(0), sum(kept)];
  for (const { id, weight } of kept) result[id] = weight / total;
  return result;
}

function samplerFor(vocabulary, element = ELEMENT.float32) {
  const sampler = new Sampler(vocabulary, element);
  onTestFinished(() => sampler.close());
  return sampler;
}

const DRAWS = 3000;
/** Five standard deviations, and a little for rare tokens. */
const allowance = (probability) => 5 * Math.sqrt(DRAWS * Math.abs(probability * (1 - probability))) + 4;

test.each([
  ["temperature alone", { topK: 0, topP: 1 }],
  ["top-k", { topK: 3, topP: 1 }],
  ["a top-k larger than the number of blocks", { topK: 20, topP: 1 }],
  ["top-p", { topK: 0, topP: 0.57 }],
  ["a small top-p", { topK: 0, topP: 0.013 }],
  ["top-k and top-p", { topK: 5, topP: 0.83 }],
])("with %s, tokens are drawn with the probabilities that a full sort gives", (_, cuts) => {
  // The bits of half-precision numbers between -16 and 16. Blocks are of 64, and the last one is short.
  const half = fc
    .tuple(fc.integer({ min: 0x3000, max: 0x4c00 }), fc.boolean())
    .map(([bits, isNegative]) => bits | (isNegative ? 0x8000 : 0));
  const rows = fc.array(fc.noBias(half), { minLength: 1, maxLength: 400, size: "max" });
  fc.assert(
    fc.property(rows, fc.boolean(), fc.constantFrom(0.1, 1, 2, 50), (bits, isWide, temperature) => {
      const [halves, sampling, random] = [Uint16Array.from(bits), { ...cuts, temperature }, seededRandom(1)];
      const sampler = samplerFor(bits.length, isWide ? ELEMENT.float32 : ELEMENT.float16);
      const floats = widenHalves(halves);
      const counts = new Array(bits.length).fill(0);
      for (let draw = 0; draw < DRAWS; draw += 1) counts[sampler.pick(isWide ? floats : halves, sampling, random)] += 1;
      const expected = probabilities(floats, sampling);
      // Sums from the worst token up catch a bias that is too small to see in any one token.
      let [countBelow, shareBelow] = [0, 0];
      for (const id of [...bits.keys()].sort((a, b) => floats[a] - floats[b])) {
        [countBelow, shareBelow] = [countBelow + counts[id], shareBelow + expected[id]];
        const isRight = Math.abs(counts[id] - DRAWS * expected[id]) <= (expected[id] && allowance(expected[id]));
        if (!isRight || Math.abs(countBelow - DRAWS * shareBelow) > allowance(shareBelow)) expect.fail(`token ${id}`);
      }
    }),
    { numRuns: isSlowTier ? 15 : 4, endOnFailure: true },
  );
});

test("temperature 0 takes the likeliest token", () => {
  expect(
    samplerFor(4).pick(Float32Array.of(-3, -1, -Infinity, -2), { temperature: 0, topK: 0, topP: 1 }, Math.random),
  ).toBe(1);
});

test("logits that are not numbers are an error, not token 0", () => {
  expect(() =>
    samplerFor(2).pick(Float32Array.of(NaN, NaN), { temperature: 1, topK: 0, topP: 1 }, Math.random),
  ).toThrow(/not finite/);
});
