import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { adjust } from "../../src/engine/onnx/sampling/adjust.ts";
import { Sampler, seededRandom } from "../../src/engine/onnx/sampling/sampler.ts";
import { widenHalves } from "../../src/weights/float16.ts";
import { ELEMENT } from "../../src/weights/onnx-proto.ts";

function samplerFor(vocabulary, element) {
  const sampler = new Sampler(vocabulary, element);
  onTestFinished(() => sampler.close());
  return sampler;
}

function logSoftmax(logits) {
  const total = logits.reduce((sum, logit) => sum + Math.exp(logit), 0);
  return logits.map((logit) => Math.log(Math.exp(logit) / total));
}

test("a token's score and its best rivals are those of a full softmax", () => {
  // The bits of half-precision numbers between -16 and 16, with 2.0 often enough to make ties.
  const half = fc.oneof(
    fc.integer({ min: 0x3000, max: 0x4c00 }),
    fc.integer({ min: 0xb000, max: 0xcc00 }),
    fc.constant(0x4000),
  );
  const rows = fc.array(fc.noBias(half), { minLength: 1, maxLength: 1500, size: "max" });
  fc.assert(
    fc.property(rows, fc.boolean(), fc.nat(), fc.nat(20), (bits, isWide, choice, alternatives) => {
      const [halves, id] = [Uint16Array.from(bits), choice % bits.length];
      const floats = widenHalves(halves);
      const sampler = samplerFor(bits.length, isWide ? ELEMENT.float32 : ELEMENT.float16);
      const { logprob, top } = sampler.score(isWide ? floats : halves, id, alternatives);

      const expected = logSoftmax([...floats]);
      const best = [...bits.keys()].sort((a, b) => floats[b] - floats[a]).slice(0, alternatives);
      expect(logprob).toBeCloseTo(expected[id], 4);
      expect(top).toEqual(best.map((id) => ({ id, logprob: expect.closeTo(expected[id], 4) })));
    }),
    { numRuns: 60 },
  );
});

test.each([
  { temperature: 0, topK: 0, topP: 1 },
  { temperature: 1, topK: 0, topP: 1 },
  { temperature: 1, topK: 3, topP: 1 },
  { temperature: 2, topK: 0, topP: 0.9 },
])("with %j, only allowed tokens are drawn, however unlikely the model finds them", (sampling) => {
  // Every logit is 16, but for -16 at the two allowed ids, 33 and 190.
  const row = new Uint16Array(200).fill(0x4c00).with(33, 0xcc00).with(190, 0xcc00);
  const masked = adjust(row, sampling, new Map(), Uint32Array.of(0, 1 << 1, 0, 0, 0, 1 << 30));
  const [sampler, random] = [samplerFor(200, ELEMENT.float16), seededRandom(1)];
  const drawn = new Set(Array.from({ length: 100 }, () => sampler.pick(masked, sampling, random)));
  expect(drawn).toEqual(new Set(sampling.temperature === 0 ? [33] : [33, 190]));
});
