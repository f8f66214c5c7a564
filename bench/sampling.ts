/** The time to sample one token from a vocabulary of gpt-oss's size, beside a full sort of the same logits. */
import { Sampler, seededRandom } from "../src/engine/onnx/sampling/sampler.ts";
import { widenHalves } from "../src/weights/float16.ts";
import { ELEMENT } from "../src/weights/onnx-proto.ts";

process.env.ORT_DISABLE_TELEMETRY = "1";
const VOCABULARY = 201_088;
const SETTINGS = {
  greedy: { temperature: 0, topK: 0, topP: 1 },
  "top-k 40": { temperature: 1, topK: 40, topP: 1 },
  "temperature 1": { temperature: 1, topK: 0, topP: 1 },
  "top-p 0.9": { temperature: 1, topK: 0, topP: 0.9 },
};

// Values between -8 and 8, and a few peaks from 16 up. No token is negligible, which is the slowest case.
const random = seededRandom(1);
const row = () =>
  Uint16Array.from({ length: VOCABULARY }, () =>
    random() < 1e-4 ? 0x4c00 + random() * 0x100 : (0x3800 + random() * 0x1000) | (random() < 0.5 ? 0x8000 : 0),
  );
const halves = Array.from({ length: 8 }, row);
const rows = { float16: halves, float32: halves.map(widenHalves) };

function medianMs(repeats, work) {
  const times = Array.from({ length: 2 * repeats }, (_, repeat) => {
    const started = performance.now();
    work(repeat % halves.length);
    return performance.now() - started;
  });
  return times.slice(repeats).sort((a, b) => a - b)[repeats >> 1];
}

const sortMs = medianMs(5, (at) =>
  Int32Array.from(rows.float32[at].keys()).sort((a, b) => rows.float32[at][b] - rows.float32[at][a]),
);
const table = {};
for (const [name, sampling] of Object.entries(SETTINGS)) {
  const [float16, float32] = Object.entries(rows).map(([type, logits]) => {
    const sampler = new Sampler(VOCABULARY, ELEMENT[type]);
    const milliseconds = medianMs(name.startsWith("top-p") ? 100 : 1000, (at) =>
      sampler.pick(logits[at], sampling, random),
    );
    sampler.close();
    return milliseconds;
  });
  table[name] = {
    "float16 ms": Number(float16.toFixed(2)),
    "float32 ms": Number(float32.toFixed(2)),
    "full sort / float16": Math.round(sortMs / float16),
  };
}
console.log(`Sampling from ${VOCABULARY} logits. A full sort takes ${sortMs.toFixed(0)} ms.`);
console.table(table);
