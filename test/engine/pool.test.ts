/** The real scheduler over a real decoder whose pool is too small for its runs, against the export run cold. */
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { findWebGpu } from "../../src/engine/onnx/devices/webgpu.ts";
import { copyAsFloats, relativeGap } from "../../src/engine/onnx/sampling/logits.ts";
import { Scheduler } from "../../src/engine/onnx/schedule/scheduler.ts";
import { convertCheckpoint } from "../../src/weights/convert/convert.ts";
import { temporaryFolder } from "../support/files.ts";
import { CPU, decoderOf, prefill } from "../support/models/decoder.ts";
import { CPU_WITH_KERNELS, TESTS_KERNELS } from "../support/models/kernels.ts";
import { writeRandomCheckpoint } from "../support/models/random-checkpoint.ts";

const VOCABULARY = 64;
const CONTEXT = 2400;
/** With both experts active, no near tie between two can move a row. A checkpoint comes every 8 x 32 tokens. */
const TINY = {
  ...{ layers: 2, hidden_size: 64, intermediate_size: 32, vocab_size: VOCABULARY, sliding_window: 32 },
  ...{ num_attention_heads: 4, num_key_value_heads: 2, head_dim: 32, num_local_experts: 2, num_experts_per_tok: 2 },
  max_position_embeddings: 32_768,
};

async function tinyModel(precision) {
  const folder = temporaryFolder();
  await writeRandomCheckpoint(join(folder, "checkpoint"), TINY);
  await convertCheckpoint(join(folder, "checkpoint"), join(folder, "model"), precision);
  return join(folder, "model");
}

/** Texts of different seeds differ in their first token. */
const text = (seed, length) =>
  Array.from({ length }, (_, at) => (at === 0 ? seed : (Math.imul(at * at + seed, 0x9e3779b1) >>> 20) % VOCABULARY));

async function startEngine(device, slots) {
  const folder = await tinyModel(device.kernels ? "mxfp4" : "fp32");
  const stepper = await decoderOf(folder, { device, slots, contextTokens: CONTEXT, poolTokens: CONTEXT });
  // Our kernels must give the very bits that they give to one sequence alone.
  const alone = device.kernels ? { device } : { batching: false };
  const plain = await decoderOf(folder, { ...alone, slots: 1, contextTokens: CONTEXT });
  const jobs = [];
  function pick(logits, { job }) {
    job.rows.push(copyAsFloats(logits));
    job.output.push((7 * job.output.length + job.id) % VOCABULARY);
    return job.output.at(-1);
  }
  const report = (id, { type, cachedTokens, reason }) => {
    if (type === "admitted") jobs[id].cached.push(cachedTokens);
    if (type === "done" || type === "failed") jobs[id].ends.push(reason ?? type);
  };
  const scheduler = new Scheduler({ stepper, sampler: { pick }, slots, report });
  function submit(prompt, maxTokens, follows) {
    const job = { id: jobs.length, prompt, output: [], rows: [], cached: [], ends: [] };
    jobs.push(job);
    scheduler.submit(job.id, { prompt, maxTokens, stopIds: [], sampling: { job }, follows: follows?.id });
    return job;
  }
  const drain = () => {
    while (scheduler.hasWork) scheduler.tick();
  };
  return {
    ...{ stepper, submit, drain },
    run(...args) {
      const job = submit(...args);
      drain();
      return job;
    },
    /** Over every row of every job. */
    largestGap() {
      expect(jobs.map(({ ends }) => ends)).toEqual(jobs.map(() => ["done"]));
      const gaps = jobs.flatMap(({ prompt, output, rows }) =>
        rows.map((row, at) => {
          const cold = at === 0 ? prefill(plain, 0, prompt) : plain.step(0, [output[at - 1]], prompt.length + at - 1);
          return relativeGap(Float32Array.from(cold), row);
        }),
      );
      return Math.max(...gaps);
    },
  };
}

describe.each([
  ["the CPU", () => CPU, 1e-5],
  ...(TESTS_KERNELS ? [["the CPU with our kernels", () => CPU_WITH_KERNELS, Number.MIN_VALUE]] : []),
  // Its kernel for 32 tokens or more is off by 0.005 on a cold cache too. One wrong block in a window gives 0.04.
  ...(process.env.TEST_WEBGPU ? [["WebGPU", findWebGpu, 0.01]] : []),
])("on %s", { timeout: 300_000 }, (_, find, tolerance) => {
  test("once windows are thinned, a prompt goes back to a rewind point or a checkpoint, with a cold run's logits", async () => {
    const { run, stepper, largestGap } = await startEngine(find(), 1);
    const question = text(1, 304);
    const first = run(question, 3);
    const history = [...question, ...first.output, ...text(2, 2000)];
    run(history, 3, first);
    expect(() => stepper.step(0, [1], 900)).toThrow("no longer cached");

    const branches = [2300, 1000, 304].map((tokens) => run([...history.slice(0, tokens), 63, 63, 63], 3));
    // In the last step's window; the checkpoint before it; the end of the run's first prompt.
    expect(branches.map(({ cached }) => cached)).toEqual([[2300], [768], [304]]);
    expect(largestGap()).toBeLessThan(tolerance);
  });

  test("a prefix goes from a thinned slot to another, with a cold run's logits", async () => {
    const { run, largestGap } = await startEngine(find(), 2);
    const long = text(1, 1800);
    run(long, 2);
    const [branch, again] = [run([...long.slice(0, 520), 63, 63], 20), run([...long, 63], 2)];
    expect([branch.cached, again.cached]).toEqual([[512], [1800]]);
    expect(largestGap()).toBeLessThan(tolerance);
  });

  test("runs that outgrow the pool pause, lose their cache and go on, with a cold run's logits", async () => {
    const { submit, drain, stepper, largestGap } = await startEngine(find(), 3);
    const stepAll = vi.spyOn(stepper, "stepAll");
    onTestFinished(() => stepAll.mockRestore());
    const jobs = [submit(text(1, 1500), 30), submit(text(2, 880), 30), submit(text(3, 100), 5)];
    drain();
    const computedTokens = stepAll.mock.calls.flat(2).reduce((sum, { ids }) => sum + ids.length, 0);
    expect(computedTokens, "some were computed twice").toBeGreaterThan(1529 + 909 + 104);
    expect(jobs.map(({ cached, output }) => [cached, output.length])).toEqual([
      [[0], 30],
      [[0], 30],
      [[0], 5],
    ]);
    expect(largestGap()).toBeLessThan(tolerance);
  });
});
