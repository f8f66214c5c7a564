import { expect, test, vi } from "vitest";
import { DeviceMemory } from "../../src/engine/on-demand/device-memory.ts";
import { OnDemandEngine, TURN_MS } from "../../src/engine/on-demand/on-demand-engine.ts";

/** Models of 4 bytes each in a memory of `capacity`. `log` has each load and unload, in order. */
function modelsIn(capacity, names, start = async () => {}) {
  const memory = new DeviceMemory(capacity);
  const log = [];
  const started = [];
  const models = names.map(
    (name) =>
      new OnDemandEngine({
        ...{ name, memory, bytes: 4, contextTokens: 100 },
        async start() {
          await start(name);
          log.push(`+${name}`);
          const engine = {
            async *generate() {
              yield name;
            },
            close: async () => void log.push(`-${name}`),
          };
          started.push(engine);
          return engine;
        },
      }),
  );
  return { log, models, started };
}

function startRun(engine) {
  const controller = new AbortController();
  async function round() {
    const events = [];
    for await (const event of engine.generate({}, controller.signal)) events.push(event);
    return events;
  }
  return { round, end: () => controller.abort() };
}

async function runOnce(engine) {
  const run = startRun(engine);
  return run.round().finally(run.end);
}

test("a model loads once, at its first use, and the one that has been idle longest gives way", async () => {
  const {
    log,
    models: [a, b, c],
  } = modelsIn(8, ["a", "b", "c"]);
  expect(log).toEqual([]);
  expect(await Promise.all([runOnce(a), runOnce(a)])).toEqual([["a"], ["a"]]);
  for (const engine of [b, a, c, a, b]) await runOnce(engine);
  expect(log).toEqual(["+a", "+b", "-b", "+c", "-c", "+b"]);
});

test("a run keeps its model between rounds, while new runs wait behind the other model", async () => {
  const {
    log,
    models: [a, b],
  } = modelsIn(4, ["a", "b"]);
  const first = startRun(a);
  await first.round();
  const other = runOnce(b);
  await first.round();
  const later = runOnce(a);
  await first.round();
  expect(log).toEqual(["+a"]);
  first.end();
  expect(await Promise.all([other, later])).toEqual([["b"], ["a"]]);
  expect(log).toEqual(["+a", "-a", "+b", "-b", "+a"]);
});

test("a run that outlasts its turn gives way between two rounds, and then goes on", async ({ onTestFinished }) => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const {
    log,
    models: [a, b],
  } = modelsIn(4, ["a", "b"]);
  const long = startRun(a);
  await long.round();
  const other = runOnce(b);
  await vi.advanceTimersByTimeAsync(TURN_MS);
  expect([await other, await long.round()]).toEqual([["b"], ["a"]]);
  expect(log).toEqual(["+a", "-a", "+b", "-b", "+a"]);
});

test("nothing is unloaded or held up for a run that has stopped waiting", async () => {
  const {
    log,
    models: [a, b],
  } = modelsIn(4, ["a", "b"]);
  const [first, leaving] = [startRun(a), startRun(b)];
  await first.round();
  const waiting = leaving.round();
  await first.round();
  leaving.end();
  expect(await waiting).toEqual([]);
  await runOnce(a);
  expect(log).toEqual(["+a"]);
});

test("a load that fails is an error for its runs alone, and an engine that has died is loaded again", async () => {
  const start = vi.fn().mockRejectedValueOnce(new Error("/secret/model.onnx is missing"));
  const {
    log,
    started,
    models: [a],
  } = modelsIn(4, ["a"], start);
  await expect(runOnce(a)).rejects.toMatchObject({
    code: "unavailable",
    forClients: expect.not.stringContaining("secret"),
  });
  await runOnce(a);
  started[0].fault = "lost";
  expect([await runOnce(a), log]).toEqual([["a"], ["+a", "-a", "+a"]]);
});
