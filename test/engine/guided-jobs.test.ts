import { expect, test } from "vitest";
import { Scheduler } from "../../src/engine/onnx/schedule/scheduler.ts";

const GREEDY = { temperature: 0, topP: 1, topK: 0 };
const only = (...ids) => ({ allowed: Uint32Array.of(ids.reduce((word, id) => word | (1 << id), 0)) });

/** After id n, the model likes n + 1 best, then n + 2, and so on around 5. Like a real one, it reuses its buffer. */
function harness(slots, drafting, poolTokens = 1000) {
  const buffer = new Float32Array(5 * 8);
  const steps = [];
  const stepper = {
    chunkTokens: 4,
    poolTokens,
    limits: { slices: 1, rows: 8 },
    stepAll([{ ids, rows }]) {
      steps.push(ids);
      const rowAfter = (id, at) => {
        const row = buffer.subarray(5 * at, 5 * at + 5);
        for (let rank = 0; rank < 5; rank += 1) row[(id + 1 + rank) % 5] = -1 - rank;
        return row;
      };
      return [ids.slice(-rows).map(rowAfter)];
    },
    copyPrefix: (_from, _to, tokens) => tokens,
    resumableTokens: (_slot, tokens) => tokens,
  };
  const sampler = {
    pick: (logits) => logits.indexOf(Math.max(...logits)),
    score: (logits, id) => ({ logprob: logits[id], top: [...logits] }),
  };
  const jobs = [];
  const report = (id, event) => {
    if (event.type === "admitted") jobs[id].cached = event.cachedTokens;
    if (event.type === "done" || event.type === "failed") jobs[id].ends.push(event.type);
    if (event.type === "tokens") jobs[id].output.push(...event.ids);
    jobs[id].scores ??= event.scores;
  };
  const scheduler = new Scheduler({ stepper, sampler, slots, drafting, report });
  const drain = () => {
    for (let ticks = 0; scheduler.hasWork; ticks += 1) {
      expect(ticks, "a parked job must not count as work").toBeLessThan(100);
      scheduler.tick();
    }
  };
  const submit = (prompt, more) => {
    const job = { id: jobs.length, output: [], ends: [] };
    jobs.push(job);
    scheduler.submit(job.id, { prompt, maxTokens: 2, stopIds: [], sampling: GREEDY, ...more });
    return job;
  };
  return { scheduler, steps, submit, drain };
}

test("a guided job parks until each mask comes, while another runs to its end", () => {
  const { scheduler, steps, submit, drain } = harness(2);
  const [guided, free] = [submit([0], { isGuided: true }), submit([2])];
  drain();
  expect([guided.output, guided.ends, free.output, free.ends]).toEqual([[], [], [3, 4], ["done"]]);

  // After 0 the model prefers 2 to 4. The row that the other job left behind prefers 4.
  scheduler.allow(guided.id, only(2, 4));
  drain();
  expect([guided.output, guided.ends]).toEqual([[2], []]);
  scheduler.allow(guided.id, only(0, 1));
  drain();
  expect([guided.output, guided.ends]).toEqual([[2, 0], ["done"]]);
  expect(steps).toEqual([[0], [2], [3], [2]]);
});

test("a parked job that loses part of its cache computes it again before it samples", () => {
  const { scheduler, steps, submit, drain } = harness(2, undefined, 8);
  const [older, parked] = [
    submit([0, 0, 0], { isGuided: true, maxTokens: 4 }),
    submit([1, 1, 1, 1], { isGuided: true }),
  ];
  drain();
  for (const id of [1, 2]) {
    scheduler.allow(older.id, only(id));
    drain();
  }
  // The older job now has 5 of the 8 tokens. The other has its mask, but is paused, which is no work.
  scheduler.allow(parked.id, only(3));
  drain();
  expect(parked.output).toEqual([]);
  steps.length = 0;
  scheduler.stop(older.id);
  drain();
  expect([parked.output, steps]).toEqual([[3], [[1], [3]]]);
});

test("a mask that comes during the prefill is kept for the first token", () => {
  const { scheduler, submit, drain } = harness(1);
  const job = submit([0, 0, 0, 0, 0, 0], { isGuided: true, maxTokens: 1 });
  scheduler.tick();
  scheduler.allow(job.id, only(3));
  drain();
  expect([job.output, job.ends]).toEqual([[3], ["done"]]);
});

test("a job cancelled while parked ends once, and leaves its slot and its cache to the next", () => {
  const { scheduler, submit, drain } = harness(1);
  const [parked, queued] = [submit([1, 1, 1], { isGuided: true }), submit([1, 1, 1, 2])];
  drain();
  expect(queued.cached).toBeUndefined();
  scheduler.release(parked.id);
  scheduler.tick();
  scheduler.allow(parked.id, only(0));
  drain();
  expect([parked.output, parked.ends]).toEqual([[], ["done"]]);
  expect([queued.cached, queued.output, queued.ends]).toEqual([3, [3, 4], ["done"]]);
});

test("tokens that a guide forces are computed in one step, and each is still sampled under its own mask", () => {
  const { scheduler, steps, submit, drain } = harness(1, { step: 10, slice: { short: 0, long: 0 } });
  const job = submit([0], { isGuided: true, maxTokens: 4 });
  drain();
  scheduler.allow(job.id, only(1));
  expect([scheduler.hasWork, scheduler.expectsGuide]).toEqual([false, true]);
  scheduler.allow(job.id, { ...only(4), forced: [4, 3] });
  drain();
  scheduler.allow(job.id, only(3));
  scheduler.allow(job.id, only(0, 2));
  expect([job.output, job.ends, steps]).toEqual([[1, 4, 3, 0], ["done"], [[0], [1, 4, 3]]]);
});

test("a guided token is scored on the logits as the model gave them", () => {
  const { scheduler, submit, drain } = harness(1);
  const sampling = { ...GREEDY, logitBias: new Map([[3, 50]]) };
  const job = submit([0], { isGuided: true, topLogprobs: 5, sampling });
  drain();
  scheduler.allow(job.id, only(3));
  drain();
  expect(job.scores).toEqual([{ logprob: -3, top: [-5, -1, -2, -3, -4] }]);
});
