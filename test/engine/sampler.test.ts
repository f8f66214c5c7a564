import fc from "fast-check";
import { expect, test } from "vitest";
import { Sampler, seededRandom } from "../../src/engine/onnx/sampler.ts";

/** The textbook way, with a full sort: each token's probability. */
function probabilities(logits, { temperature, topK, topP }) {
  const sum = (entries) => entries.reduce((total, { weight }) => total + weight, 0);
  const best = Math.max(...logits);
  const ranked = [...logits]
    .map((logit, id) => ({ id, weight: Math.exp((logit - best) / temperature) }))
    .sort((a, b) => b.weight - a.weight);
  const topKept = ranked.slice(0, topK || undefined);
  const kept = topKept.filter((_, rank) => sum(topKept.slice(0, rank)) < topP * sum(topKept));
  return [...logits].map((_, id) => (kept.find((entry) => entry.id === id)?.weight ?? 0) / sum(kept));
}

test("tokens are drawn with the probabilities that a full sort gives", () => {
  const DRAWS = 4000;
  const logits = fc.array(fc.integer({ min: -4000, max: 4000 }), { minLength: 1, maxLength: 40, size: "max" });
  const settings = fc.record({
    temperature: fc.constantFrom(0.1, 0.7, 1, 2),
    topK: fc.constantFrom(0, 1, 3, 20),
    topP: fc.constantFrom(0.13, 0.57, 0.91, 1),
  });
  const sampler = new Sampler();
  fc.assert(
    fc.property(logits, fc.constantFrom(200, 1000, 100_000), settings, (values, scale, sampling) => {
      const row = Float32Array.from(values, (value) => value / scale);
      const random = seededRandom(1);
      const counts = new Array(row.length).fill(0);
      for (let draw = 0; draw < DRAWS; draw += 1) counts[sampler.pick(row, sampling, random)] += 1;
      for (const [id, probability] of probabilities(row, sampling).entries()) {
        const deviation = Math.sqrt(DRAWS * probability * (1 - probability));
        expect(Math.abs(counts[id] - DRAWS * probability)).toBeLessThanOrEqual(
          probability === 0 ? 0 : 5 * deviation + 3,
        );
      }
    }),
    { numRuns: 60 },
  );
});

test("temperature 0 takes the likeliest token", () => {
  expect(
    new Sampler().pick(Float32Array.of(-3, -1, -Infinity, -2), { temperature: 0, topK: 0, topP: 1 }, Math.random),
  ).toBe(1);
});

test("logits that are not numbers are an error, not token 0", () => {
  expect(() =>
    new Sampler().pick(Float32Array.of(NaN, NaN), { temperature: 1, topK: 0, topP: 1 }, Math.random),
  ).toThrow(/not finite/);
});
