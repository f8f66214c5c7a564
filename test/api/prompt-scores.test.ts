import { readdirSync } from "node:fs";
import { pino } from "pino";
import { expect, test } from "vitest";
import { verify } from "../../src/audit/verify.ts";
import { loadModel } from "../../src/model/load-model.ts";
import { readModelFiles } from "../../src/weights/model-files.ts";
import reference from "../engine/fixtures/demo-logits.json";
import { clientsOf } from "../support/clients.ts";
import { DEMO } from "../support/files.ts";
import { kept } from "../support/kept.ts";
import { CPU } from "../support/models/decoder.ts";
import { collect, newDataDir } from "../support/scripted.ts";
import { serveEngine } from "../support/server.ts";

/** The cache is float16. */
const TOLERANCE = 0.02;
const files = await readModelFiles(DEMO, "model.onnx", readdirSync(DEMO));
const model = await loadModel(
  { ...files, name: "scripted" },
  { device: CPU, slots: 2, contextTokens: 512, threads: 1 },
);
const { server, services } = await serveEngine({ model, dataDir: newDataDir(), log: pino({ level: "silent" }) });
const { complete } = clientsOf(kept(server));

const score = (prompt, more) => complete({ prompt, echo: true, logprobs: 1, max_tokens: 0, temperature: 0, ...more });
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

test("a prompt's logprobs differ as transformers' logits do, across a window and a step", async () => {
  const { ids, rows, stride } = reference;
  const candidates = [3, 70, 191];
  for (const { position, logits } of rows.filter((row) => [0, 33, 128].includes(row.position))) {
    const prompts = candidates.map((at) => [...ids.slice(0, position + 1), at * stride, 5, 6]);
    const { choices } = await score(prompts);
    // The fixture has every eighth logit, so it does not give the softmax's denominator.
    const offsets = choices.map(({ logprobs }, at) => logprobs.token_logprobs[position + 1] - logits[candidates[at]]);
    expect(Math.max(...offsets) - Math.min(...offsets), `position ${position}`).toBeLessThan(TOLERANCE);
  }
});

test("an output that is sent back as a prompt gets the scores that it was sampled with", async () => {
  const prompt = reference.ids.slice(0, 60);
  const generation = { prompt, maxTokens: 10, stopIds: [], topLogprobs: 0, sampling: { ...model.sampling, seed: 1 } };
  const events = await collect(model.engine.generate(generation, new AbortController().signal));
  const output = events.flatMap((event) => event.ids ?? []);
  const { logprobs } = (await score([...prompt, ...output])).choices[0];
  const sampled = events.flatMap((event) => event.scores ?? []).map(({ logprob }) => expect.closeTo(logprob, 2));
  expect(logprobs.token_logprobs.slice(60)).toEqual(sampled);
  expect(sampled).toHaveLength(10);
});

test("every token has an entry, a stop token too, since lm-eval drops the last one unseen", async () => {
  const stop = model.tokenizer.markers.get("<|return|>");
  const body = { max_tokens: 1, logprobs: 20, logit_bias: { [stop]: 100 } };
  const [{ text, logprobs, finish_reason }] = (await score("1 € 2", body)).choices;
  expect([text, finish_reason]).toEqual(["1 € 2", "stop"]);
  expect(logprobs.tokens).toEqual(["1", " ", "bytes:\\xe2", "bytes:\\x82", "bytes:\\xac", " ", "2", "<|return|>"]);
  expect(logprobs.text_offset).toEqual([0, 1, 2, 2, 2, 3, 4, 5]);
  expect([logprobs.token_logprobs[0], logprobs.top_logprobs[0]]).toEqual([null, null]);
  for (const [at, top] of [...logprobs.top_logprobs.entries()].slice(1)) {
    expect(top[logprobs.tokens[at]]).toBe(logprobs.token_logprobs[at]);
    expect(Object.keys(top).length).toBeGreaterThanOrEqual(20);
    expect(sum(Object.values(top).map(Math.exp))).toBeLessThan(1.0001);
  }
});

test("each prompt is billed whole and uncached, with no output, streamed or not, and the ledger verifies", async () => {
  const prompts = [reference.ids.slice(0, 100), reference.ids.slice(0, 100), [7]];
  const { choices, usage } = await score(prompts);
  expect(usage).toMatchObject({
    prompt_tokens: 201,
    completion_tokens: 0,
    prompt_tokens_details: { cached_tokens: 0 },
  });
  expect(choices.map(({ logprobs, finish_reason }) => `${logprobs.tokens.length} ${finish_reason}`)).toEqual([
    "100 length",
    "100 length",
    "1 length",
  ]);

  const chunks = (await collect(await score(prompts, { stream: true }))).flatMap((chunk) => chunk.choices);
  const streamed = chunks.flatMap(({ logprobs }) => logprobs?.token_logprobs ?? []);
  expect(streamed).toEqual(choices.flatMap(({ logprobs }) => logprobs.token_logprobs));
  expect((await verify(services.ledger.entries(), { filter: {} })).fault).toBeNull();
});

test.each([
  [{ n: 2 }, "n", /must be 1/],
  [{ echo: false }, "max_tokens", /only with echo and logprobs/],
  [{ prompt: Array(25).fill(Array(500).fill(1)), logprobs: 20 }, "prompt", /may have 12483 .* have 12500/],
])("bad request %# is refused by name", async (body, param, message) => {
  await expect(score("1", body)).rejects.toMatchObject({ status: 400, param, message: expect.stringMatching(message) });
});
