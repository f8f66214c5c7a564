import fc from "fast-check";
import { expect, test } from "vitest";
import { Drafter } from "../../src/engine/onnx/schedule/drafter.ts";
import { CHOOSY, EAGER, harness, nextAfter } from "./scheduler-harness.ts";

test("a next round computes only the last sampled token and what was appended", () => {
  const { run, stepper } = harness(2);
  const first = run([1, 2, 3, 4, 1, 2], 3);
  expect(stepper.steps.splice(0).map((ids) => ids.length)).toEqual([4, 2, 1, 1]);
  expect(run([...first.prompt, ...first.output, 3, 3], 1).cached).toBe(8);
  expect(stepper.steps).toEqual([[first.output[2], 3, 3]]);
});

test("a prompt of several steps reports its progress, the cached tokens included, and a short one reports none", () => {
  const { run } = harness(1);
  expect(run([1, 1, 1], 1).progress).toEqual([]);
  expect(run(Array(13).fill(1)).progress).toEqual([
    [7, 13],
    [11, 13],
  ]);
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
  const { scheduler, submit, drain } = harness(2);
  const jobs = [submit([1], 9)];
  scheduler.tick();
  jobs.push(submit([98]), submit([2]));
  drain();
  expect(jobs.map(({ ends, cached, output }) => [ends, cached, output.length])).toEqual([
    [["fatal: device lost"], 0, 1],
    [["fatal: device lost"], 0, 0],
    [["fatal: device lost"], undefined, 0],
  ]);
});

test("replies in progress share a step, and a long prompt joins it a chunk at a time", () => {
  const { scheduler, stepper, submit } = harness(3);
  submit([1], 9);
  submit([2], 9);
  scheduler.tick();
  submit(Array(10).fill(3), 9);
  for (let step = 0; step < 4; step += 1) scheduler.tick();
  expect(stepper.batches.map((batch) => batch.map((ids) => ids.length))).toEqual([
    [1, 1],
    [1, 1, 4],
    [1, 1, 4],
    [1, 1, 2],
    [1, 1, 1],
  ]);
});

test("a short prompt does not wait for a long one that came before it", () => {
  const { scheduler, submit } = harness(2);
  const [long, short] = [submit(Array(30).fill(1)), submit([2, 2])];
  scheduler.tick();
  expect([long.output.length, short.output.length]).toEqual([0, 1]);
});

test("a short prompt does not wait for a long one with which it shares little beyond what is cached", () => {
  const { scheduler, submit, run } = harness(3);
  const system = Array(40).fill(1);
  run(system);
  submit(Array(100).fill(2));
  submit([...system, 3, ...Array(200).fill(4)]);
  const short = submit([...system, 3, 0]);
  scheduler.tick();
  expect([short.cached, short.output.length]).toEqual([40, 1]);
});

test("a system prompt that three arrive with at once is computed once, and never for another key", () => {
  const { stepper, submit, drain } = harness(4, { chunkTokens: 20 });
  const system = Array(100).fill(1);
  const jobs = [2, 3, 4].map((id) => submit([...system, id], 1));
  jobs.push(submit([...system, 2], 1, [], { cacheOwner: "other" }));
  drain();
  expect(jobs.map(({ cached }) => cached)).toEqual([0, 100, 100, 0]);
  expect(stepper.steps.flat()).toHaveLength(101 + 1 + 1 + 101);
});

test("a key with many requests waiting does not keep another key's waiting behind them", () => {
  const { stepper, submit, drain } = harness(1);
  for (const [id, cacheOwner] of ["a", "a", "a", "a", "b", "b", "c"].entries())
    submit([10 + id], 1, [], { cacheOwner });
  drain();
  expect(stepper.steps.flat()).toEqual([10, 14, 16, 11, 15, 12, 13]);
});

test("a prompt waits until the pool has room for it, and a shorter one does not pass it", () => {
  const { scheduler, submit, drain } = harness(3, { poolTokens: 20 });
  const jobs = [submit(Array(12).fill(1), 3), submit(Array(10).fill(2)), submit([3])];
  scheduler.tick();
  expect(jobs.map(({ cached }) => cached)).toEqual([0, undefined, undefined]);
  drain();
  expect(jobs.map(({ output }) => output.length)).toEqual([3, 2, 2]);
});

test("a full pool takes the end of a finished run's cache first, and then of one that waits on its tool", () => {
  const cachedAfter = (tokens, which) => {
    const { run, scheduler } = harness(3, { poolTokens: 20 });
    const [waiting, finished] = [run(Array(6).fill(1), 1), run(Array(6).fill(2), 1)];
    scheduler.release(finished.id);
    scheduler.release(run(Array(tokens).fill(3), 1).id);
    return run([...{ waiting, finished }[which].prompt, 0], 1).cached;
  };
  expect([cachedAfter(10, "waiting"), cachedAfter(10, "finished")]).toEqual([6, 4]);
  expect([cachedAfter(17, "waiting"), cachedAfter(17, "finished")]).toEqual([3, 0]);
});

test("a prompt takes the place of its source when the pool cannot hold both", () => {
  const { run } = harness(2, { poolTokens: 20 });
  run(Array(18).fill(1), 1);
  expect(run([...Array(15).fill(1), 2], 1).cached).toBe(15);
});

test("of two replies that outgrow the pool, the later pauses, and computes again only what it lost", () => {
  const { stepper, submit, drain } = harness(2, { poolTokens: 12 });
  const jobs = [submit([1, 1], 8), submit([2, 2], 8)];
  drain();
  for (const { prompt, output, cached, ends } of jobs) {
    expect([cached, output.length, ends]).toEqual([0, 8, ["done"]]);
    expect(output).toEqual(output.map((_, at) => nextAfter([...prompt, ...output.slice(0, at)])));
  }
  // Both reach 6 tokens. The first goes on to 9, which leaves the second 3 of its 6.
  expect(stepper.steps.flat()).toHaveLength(9 + 9 + 3);
});

test("where a device pads every slice to the longest, long replies take turns", () => {
  const { stepper, submit, drain } = harness(3, { paddedTokens: 20, chunkTokens: 32 });
  for (const id of [1, 2, 3]) submit(Array(8).fill(id), 2);
  drain();
  expect(stepper.batches.map((batch) => batch.map((ids) => ids.length))).toEqual([
    [8, 8],
    [1, 8],
    [1, 1],
  ]);
});

const cycling = (tokens) => (tokens.at(-1) + 1) % 5;
const CYCLES = Array.from({ length: 20 }, (_, at) => at % 5);

test("text that repeats the prompt takes few steps, and ends exactly at its limit", () => {
  const { run, stepper } = harness(1, { drafting: EAGER, chunkTokens: 32, next: cycling });
  const job = run(CYCLES, 20);
  // A step has 7 rows: 7, 7 and 6 tokens.
  expect([job.output, stepper.batches.length, job.drafts]).toEqual([CYCLES, 3, { proposed: 17, accepted: 17 }]);
});

test("nothing past a stop id is delivered or kept, though the prompt goes on after it", () => {
  const { run } = harness(1, { drafting: CHOOSY, chunkTokens: 32, next: cycling });
  const job = run(CYCLES, 20, [3]);
  expect(job.output).toEqual([0, 1, 2, 3]);
  expect(run([...CYCLES, ...CYCLES], 1).cached).toBe(23);
});

test("a hint that the output has begun is drafted, though the prompt has never had it", () => {
  const { run, stepper } = harness(1, { drafting: CHOOSY, next: cycling });
  expect(run([0], 4, [], { hints: [[1, 2, 3, 4]] }).output).toEqual([1, 2, 3, 4]);
  expect(stepper.steps).toEqual([[0], [1, 2, 3]]);
});

test("drafting stops where guesses keep failing, and resumes where they hold again", () => {
  const drafter = new Drafter();
  const rules = { maxTokens: 1, leastChance: 0.5, forced: [], stopIds: [] };
  const draftsAfter = (times, id) => {
    for (let time = 0; time < times; time += 1) drafter.learn(CYCLES, id);
    return drafter.draft([...CYCLES], rules);
  };
  expect([draftsAfter(0), draftsAfter(10, 3), draftsAfter(10, 0)]).toEqual([[0], [], [0]]);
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
      fc.constantFrom({}, { slices: 1 }, { drafting: EAGER }),
      // The longest sequence has 20 + 6 + 3 tokens.
      fc.constantFrom(29, 35, 1000),
      (slots, arrivals, cancels, mode, poolTokens) => {
        const { scheduler, stepper, jobs, submit, drain } = harness(slots, { ...mode, poolTokens });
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
        // A job that was paused may have computed some tokens twice.
        if (!cancels && poolTokens === 1000)
          expect(stepper.steps.flat().length).toBe(
            jobs.reduce(
              (sum, { prompt, cached, drafts }) => sum + prompt.length - cached + 2 + drafts.proposed - drafts.accepted,
              0,
            ),
          );
      },
    ),
  );
});
