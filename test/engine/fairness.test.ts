import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { OnnxEngine } from "../../src/engine/onnx/onnx-engine.ts";
import { STALE_MS } from "../../src/engine/onnx/schedule/eviction.ts";
import { OVERDUE_STEPS } from "../../src/engine/onnx/schedule/pool.ts";
import { DEMO } from "../support/files.ts";
import { engineOptions } from "../support/models/decoder.ts";
import { slowTest } from "../support/slow.ts";
import { EAGER, harness, nextAfter } from "./scheduler-harness.ts";

const [BUSY, QUIET] = [{ cacheOwner: "busy" }, { cacheOwner: "quiet" }];
const repeat = (id, tokens) => Array(tokens).fill(id);
const coldOutput = ({ prompt, output }) => output.map((_, at) => nextAfter([...prompt, ...output.slice(0, at)]));

function countStepsUntil(scheduler, isDone) {
  let steps = 0;
  for (; !isDone() && steps < 5000; steps += 1) scheduler.tick();
  return steps;
}

test.each([
  ["long generations in every slot", {}, 2, 100],
  ["long prompts in every slot", {}, 100, 2],
  ["long prompts that fill the pool", { poolTokens: 205 }, 100, 2],
  ["a prompt as long as the pool", { poolTokens: 205 }, 200, 5],
  ["long generations that fill the pool", { poolTokens: 150 }, 2, 100],
])("beside another key's %s, a prompt of two half chunks takes two steps", (_, room, promptTokens, maxTokens) => {
  const { scheduler, submit, drain } = harness(8, { chunkTokens: 8, ...room });
  const busy = Array.from({ length: 10 }, (_, at) => submit(repeat(10 + at, promptTokens), maxTokens, [], BUSY));
  for (let step = 0; step < 20; step += 1) scheduler.tick();
  const quiet = submit(repeat(1, 8), 3, [], QUIET);
  expect(countStepsUntil(scheduler, () => quiet.output.length > 0)).toBeLessThanOrEqual(2);
  drain();
  for (const job of busy) expect([job.cached, job.output.length, job.output]).toEqual([0, maxTokens, coldOutput(job)]);
});

test("a key's many short prompts leave another key half of each chunk", () => {
  const { scheduler, submit } = harness(8, { chunkTokens: 8 });
  for (let at = 0; at < 100; at += 1) submit(repeat(100 + at, 10), 1, [], BUSY);
  const quiet = submit(repeat(1, 40), 1, [], QUIET);
  expect(countStepsUntil(scheduler, () => quiet.output.length > 0)).toBe(40 / 4);
});

test("where a step holds one job, keys take turns", () => {
  const { scheduler, submit } = harness(4, { slices: 1 });
  for (const id of [1, 2, 3]) submit([id], 100, [], BUSY);
  scheduler.tick();
  const quiet = submit([4], 10, [], QUIET);
  expect(countStepsUntil(scheduler, () => quiet.ends.length > 0)).toBe(20);
});

test("two keys that both want every slot get half each, and a key's first run is never displaced", () => {
  const { scheduler, submit } = harness(4);
  const busy = [1, 2, 3, 4].map((id) => submit([id], 100, [], BUSY));
  scheduler.tick();
  const other = [1, 2, 3, 4].map((id) => submit([id], 100, [], QUIET));
  for (let step = 0; step < 20; step += 1) scheduler.tick();
  expect(busy.map(({ displaced }) => displaced)).toEqual([0, 0, 1, 1]);
  expect(other.map(({ output }) => output.length)).toEqual([20, 20, 0, 0]);
});

test("a displaced run can be cancelled, and one with a guide keeps the mask that came meanwhile", () => {
  const { scheduler, submit, drain } = harness(3);
  const [, cancelled, guided] = [{}, {}, { isGuided: true }].map((more, id) =>
    submit([id], 9, [], { ...BUSY, ...more }),
  );
  scheduler.tick();
  for (const cacheOwner of ["b", "c"]) submit([4], 9, [], { cacheOwner });
  scheduler.tick();
  scheduler.release(cancelled.id);
  scheduler.allow(guided.id, { allowed: Uint32Array.of(0b11111) });
  drain();
  expect([cancelled.displaced, cancelled.output.length, cancelled.ends]).toEqual([1, 1, ["done"]]);
  expect([guided.displaced, guided.output]).toEqual([1, [nextAfter([2])]]);
});

test("a run that waits on its tool keeps its slot from a key that has more", () => {
  const { submit, drain, run } = harness(3);
  const first = run([1, 1, 1], 2, [], QUIET);
  for (const id of [2, 3, 4, 5, 6]) submit([id], 5, [], BUSY);
  drain();
  expect(run([...first.prompt, ...first.output], 1, [], { ...QUIET, follows: first.id }).cached).toBe(4);
});

test.each([
  ["slots", 3, 1000],
  ["room in the pool", 8, 24],
])(
  "a key that needs %s loses its own idle caches, and another key's only once that is stale",
  (_, slots, poolTokens) => {
    const cachedAfter = (idleMs) => {
      let nowMs = 0;
      const { scheduler, run } = harness(slots, { poolTokens, nowMs: () => nowMs });
      scheduler.release(run(repeat(1, 6), 1, [], QUIET).id);
      nowMs = idleMs;
      for (const id of [2, 3, 4, 5, 6]) scheduler.release(run(repeat(id, 8), 1, [], BUSY).id);
      return run(repeat(1, 7), 1, [], QUIET).cached;
    };
    expect([cachedAfter(STALE_MS), cachedAfter(STALE_MS + 1)]).toEqual([6, 0]);
  },
);

test("a prompt that needs most of the pool is not starved by another key's endless small ones", () => {
  const { scheduler, submit } = harness(4, { poolTokens: 40 });
  let small = submit(repeat(2, 12), 3, [], BUSY);
  scheduler.tick();
  const large = submit(repeat(1, 32), 4, [], QUIET);
  const steps = countStepsUntil(scheduler, () => {
    if (small.ends.length > 0) small = submit(repeat(100 + small.id, 12), 3, [], BUSY);
    return large.ends.length > 0;
  });
  expect(steps).toBeLessThan(OVERDUE_STEPS + 100);
  expect([large.ends, large.output.length, large.output]).toEqual([["done"], 4, coldOutput(large)]);
});

test("under any mix of keys, every run ends with a cold run's output, and each scored token is scored once", () => {
  const arrival = fc.record({
    cacheOwner: fc.constantFrom("a", "a", "a", "b", "c"),
    prompt: fc.array(fc.nat(2), { minLength: 1, maxLength: 20, size: "max" }),
    maxTokens: fc.nat(9),
    scoresPrompt: fc.boolean(),
    ticks: fc.nat(3),
  });
  const modes = fc.constantFrom({}, { slices: 1 }, { drafting: EAGER, chunkTokens: 16 });
  const arrivals = fc.array(arrival, { maxLength: 16, size: "max" });
  fc.assert(
    fc.property(
      fc.integer({ min: 1, max: 4 }),
      arrivals,
      modes,
      fc.constantFrom(29, 45, 1000),
      (slots, all, mode, poolTokens) => {
        const { scheduler, jobs, submit, drain } = harness(slots, { ...mode, poolTokens });
        const orders = all.map((it) => ({ ...it, maxTokens: Math.max(it.maxTokens, it.scoresPrompt ? 0 : 1) }));
        for (const { ticks, ...order } of orders) {
          submit(order.prompt, order.maxTokens, [], order);
          for (let tick = 0; tick < ticks; tick += 1) scheduler.tick();
        }
        drain();
        for (const [at, job] of jobs.entries()) {
          const { prompt, maxTokens, scoresPrompt } = orders[at];
          const scores = prompt.slice(1).map((id, before) => [nextAfter(prompt.slice(0, before + 1)), id]);
          expect([job.ends, job.output.length, job.output]).toEqual([["done"], maxTokens, coldOutput(job)]);
          expect(job.scores).toEqual(scoresPrompt ? scores : []);
        }
      },
    ),
  );
});

slowTest("on the real engine, a displaced run is admitted once, and samples what it does alone", async () => {
  const engine = await OnnxEngine.start(engineOptions(DEMO));
  onTestFinished(() => engine.close());
  const ended = [];
  async function generate(seed, cacheOwner, maxTokens, onToken) {
    const sampling = { temperature: 1.5, topP: 1, topK: 0, seed };
    const [controller, events] = [new AbortController(), []];
    const generation = { prompt: [seed, 20, 30], maxTokens, stopIds: [], sampling, cacheOwner };
    for await (const event of engine.generate(generation, controller.signal)) {
      events.push(...(event.ids ?? [`${event.type} ${event.cachedTokens}`]));
      if (event.type === "tokens") onToken?.();
    }
    controller.abort();
    ended.push(cacheOwner);
    return events;
  }
  const quiet = [];
  const interrupt = () => quiet.length === 0 && quiet.push(generate(13, "quiet", 2));
  const [, displaced] = await Promise.all([generate(11, "busy", 400), generate(12, "busy", 400, interrupt)]);
  expect(ended[0]).toBe("quiet");
  expect(displaced).toEqual(await generate(12, "alone", 400));
});
