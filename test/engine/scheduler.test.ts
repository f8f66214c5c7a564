import fc from "fast-check";
import { expect, test } from "vitest";
import { Scheduler } from "../../src/engine/onnx/scheduler.ts";

const GREEDY = { temperature: 0, topP: 1, topK: 0 };

/** The next token depends on the whole sequence, so any fault in a cache changes the output. */
const nextAfter = (tokens) => tokens.reduce((hash, id) => (hash * 31 + id + 1) % 1009, 7) % 5;

function harness(slots) {
  const caches = Array.from({ length: slots }, () => []);
  const jobs = [];
  const stepper = {
    chunkTokens: 4,
    steps: [],
    step(slot, ids, past) {
      this.isLost ||= ids.includes(98);
      if (this.isLost) throw new Error("device lost");
      if (ids.includes(99)) throw new Error("a bad step");
      expect(past).toBeLessThanOrEqual(caches[slot].length);
      caches[slot].splice(past, Infinity, ...ids);
      this.steps.push(ids);
      return new Float32Array(5).with(nextAfter(caches[slot]), 1);
    },
    copyPrefix(from, to, tokens) {
      caches[to] = caches[from].slice(0, tokens);
    },
  };
  const scheduler = new Scheduler(stepper, { pick: (logits) => logits.indexOf(1) }, slots, (id, event) => {
    if (event.type === "admitted") jobs[id].cached = event.cachedTokens;
    else if (event.type === "tokens") jobs[id].output.push(...event.ids);
    else jobs[id].ends.push(event.isFatal ? `fatal: ${event.reason}` : (event.reason ?? event.type));
  });
  const submit = (prompt, maxTokens = 2, stopIds = []) => {
    scheduler.submit(jobs.length, { prompt, maxTokens, stopIds, sampling: GREEDY });
    return jobs[jobs.push({ id: jobs.length, prompt, output: [], ends: [] }) - 1];
  };
  const drain = () => {
    while (scheduler.hasWork) scheduler.tick();
  };
  const run = (...args) => {
    const job = submit(...args);
    drain();
    return job;
  };
  return { scheduler, stepper, jobs, submit, drain, run };
}

test("a next round computes only the last sampled token and what was appended", () => {
  const { run, stepper } = harness(2);
  const first = run([1, 2, 3, 4, 1, 2], 3);
  expect(stepper.steps.splice(0).map((ids) => ids.length)).toEqual([4, 2, 1, 1]);
  expect(run([...first.prompt, ...first.output, 3, 3], 1).cached).toBe(8);
  expect(stepper.steps).toEqual([[first.output[2], 3, 3]]);
});

test("a repeated prompt is cached but for its last token", () => {
  const { run } = harness(1);
  expect([run([1, 2, 3]).cached, run([1, 2, 3]).cached]).toEqual([0, 2]);
});

test("two conversations share a system prompt and keep their own caches", () => {
  const { run } = harness(2);
  const [a, b] = [run([1, 1, 1, 2, 2]), run([1, 1, 1, 3, 3])];
  expect([b.cached, run([...a.prompt, ...a.output]).cached, run([...b.prompt, ...b.output]).cached]).toEqual([3, 6, 6]);
});

test("a run that waits on its tool keeps its cache, while a finished run's is there to evict", () => {
  const { run, scheduler } = harness(2);
  const waiting = run([1, 1, 1]);
  scheduler.release(run([2, 2, 2]).id);
  run([3, 3, 3]);
  expect(run([...waiting.prompt, ...waiting.output]).cached).toBe(4);
});

test("generation ends on a stop id, which is delivered", () => {
  const stop = nextAfter([1, 2]);
  expect(harness(1).run([1, 2], 50, [stop]).output).toEqual([stop]);
});

test("a step that fails ends its own job only, and its cache is not trusted", () => {
  const { submit, drain, run } = harness(2);
  const [bad, good] = [submit([1, 1, 1, 1, 99]), submit([2])];
  drain();
  expect([bad.ends, good.ends, run([1, 1, 1, 1, 1]).cached]).toEqual([["a bad step"], ["done"], 0]);
});

test("a lost device fails the running jobs, and the waiting ones without admitting them", () => {
  const { submit, drain } = harness(2);
  const jobs = [submit([1], 9), submit([98]), submit([2])];
  drain();
  expect(jobs.map(({ ends, cached, output }) => [ends, cached, output.length])).toEqual([
    [["fatal: device lost"], 0, 1],
    [["fatal: device lost"], 0, 0],
    [["fatal: device lost"], undefined, 0],
  ]);
});

test("under any mix of arrivals, outputs equal cold runs, and cached_tokens is exactly the work skipped", () => {
  const arrival = fc.record({
    base: fc.nat(),
    keep: fc.nat(20),
    added: fc.array(fc.nat(4), { minLength: 1, maxLength: 6 }),
    ticks: fc.nat(6),
    cancel: fc.option(fc.nat()),
  });
  fc.assert(
    fc.property(
      fc.integer({ min: 1, max: 3 }),
      fc.array(arrival, { minLength: 1, maxLength: 12 }),
      fc.boolean(),
      (slots, arrivals, cancels) => {
        const { scheduler, stepper, jobs, submit, drain } = harness(slots);
        for (const { base, keep, added, ticks, cancel } of arrivals) {
          const earlier = jobs[base % jobs.length] ?? { prompt: [], output: [] };
          submit([...[...earlier.prompt, ...earlier.output].slice(0, keep), ...added], 3);
          for (let tick = 0; tick < ticks; tick += 1) scheduler.tick();
          if (cancels && cancel !== null) scheduler.release(cancel % jobs.length);
        }
        drain();
        for (const { prompt, output, ends } of jobs) {
          expect(ends).toEqual(["done"]);
          expect(output).toEqual(output.map((_, at) => nextAfter([...prompt, ...output.slice(0, at)])));
        }
        if (!cancels)
          expect(stepper.steps.flat().length).toBe(
            jobs.reduce((sum, job) => sum + job.prompt.length - job.cached + 2, 0),
          );
      },
    ),
  );
});
