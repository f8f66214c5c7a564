import { expect, onTestFinished, test } from "vitest";
import { OnnxEngine } from "../../src/engine/onnx/onnx-engine.ts";
import { DEMO } from "../support/files.ts";
import { engineOptions } from "../support/models/decoder.ts";
import { slowTest } from "../support/slow.ts";

const GREEDY = { temperature: 0, topP: 1, topK: 0 };
const PROMPT = Array.from({ length: 150 }, (_, at) => 8 + ((at * 37) % 1500));

async function start() {
  const engine = await OnnxEngine.start({ ...engineOptions(DEMO), contextTokens: 100_000, slots: 2 });
  onTestFinished(() => engine.close());
  const generate = async (options, onEvent = () => {}, controller = new AbortController()) => {
    const result = { ids: [] };
    for await (const event of engine.generate(
      { prompt: PROMPT, maxTokens: 20, stopIds: [], sampling: GREEDY, ...options },
      controller.signal,
    )) {
      if (event.type === "admitted") result.cached = event.cachedTokens;
      if (event.type === "tokens") result.ids.push(...event.ids);
      if (event.type !== "promptProgress") onEvent(controller);
    }
    return result;
  };
  return { engine, generate };
}

test("the context is no longer than the graph's rotary tables", async () => {
  expect((await start()).engine.contextTokens).toBe(8192);
});

test("a seed repeats a sample, alone or among more runs than slots", async () => {
  const { generate } = await start();
  const sample = async (seed) => (await generate({ sampling: { temperature: 2, topP: 1, topK: 0, seed } })).ids;
  const alone = await sample(1);
  const crowd = await Promise.all([2, 1, 3, 1].map(sample));
  expect([crowd[1], crowd[3]]).toEqual([alone, alone]);
  expect(crowd[0]).not.toEqual(alone);
});

slowTest("a run that outlasts a turn of the worker's event loop goes on with no further command", async () => {
  const { generate } = await start();
  expect((await generate({ maxTokens: 1000, sampling: { ...GREEDY, temperature: 5, seed: 1 } })).ids).toHaveLength(
    1000,
  );
});

test("cancelling stops the engine, and every token that it generated is delivered", async () => {
  const { generate } = await start();
  let events = 0;
  const { ids } = await generate({ maxTokens: 8000 }, (controller) => ++events === 3 && controller.abort());
  expect(ids.length).toBeLessThan(8000);
  // Greedy output is repeatable, so the cache would match further if the engine had gone on unseen.
  const { ids: onward } = await (await start()).generate({ maxTokens: ids.length + 5 });
  expect((await generate({ prompt: [...PROMPT, ...onward] })).cached).toBe(PROMPT.length + ids.length - 1);
});

test("a run's choices take one slot, and leave the cache of a run that waits on its tool", async () => {
  const { generate } = await start();
  const [waiting, choosing] = [new AbortController(), new AbortController()];
  const { ids } = await generate({}, undefined, waiting);
  const cached = [];
  for (let choice = 0; choice < 3; choice += 1)
    cached.push((await generate({ prompt: [9, 8, 7] }, undefined, choosing)).cached);
  expect(cached).toEqual([0, 2, 2]);
  expect((await generate({ prompt: [...PROMPT, ...ids] }, undefined, waiting)).cached).toBe(PROMPT.length + 19);
});

test("closing twice at once frees nothing twice", async () => {
  const { engine, generate } = await start();
  await generate({});
  await Promise.all([engine.close(), engine.close()]);
  expect(engine.fault).toBe("it has been closed.");
});

test("closing in the middle of a run fails the run, not the process", async () => {
  const { engine, generate } = await start();
  await expect(generate({ maxTokens: 8000 }, () => engine.close())).rejects.toMatchObject({ code: "engine_failed" });
  await expect(generate({})).rejects.toThrow(/closed/);
});
