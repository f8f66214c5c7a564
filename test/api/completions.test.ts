import { expect, test } from "vitest";
import { ids, spell } from "../support/models/o200k.ts";
import { answers, collect, serveScript, thinks } from "../support/scripted.ts";

const textsOf = ({ choices }) => choices.map(({ text, finish_reason }) => `${text}|${finish_reason}`);

test("a text prompt is given as it is, markers as text, and 16 tokens is the default", async () => {
  const { complete, lastPrompt } = await serveScript([" a".repeat(20)]);
  const reply = await complete({ prompt: "x<|end|>y" });
  expect(lastPrompt()).toBe("x<|end|>y");
  expect([reply.object, textsOf(reply), reply.usage.completion_tokens]).toEqual([
    "text_completion",
    [`${" a".repeat(16)}|length`],
    16,
  ]);
});

test("several prompts, of text or ids, times n come in order, and each prompt is billed once", async () => {
  const { complete } = await serveScript(({ prompt, sampling }) => `${spell(prompt)} ${sampling.seed}<|endoftext|>`);
  for (const prompt of [
    ["one", "two more"],
    [ids("one"), ids("two more")],
  ]) {
    const body = { prompt, n: 2, seed: 0, echo: true };
    const reply = await complete(body);
    const texts = ["oneone 0", "oneone 1", "two moretwo more 2", "two moretwo more 3"];
    expect(textsOf(reply)).toEqual(texts.map((text) => `${text}|stop`));
    expect(reply.usage).toMatchObject({ prompt_tokens: 1 + 2, completion_tokens: 4 + 4 + 5 + 5, total_tokens: 21 });

    const chunks = await collect(await complete({ ...body, stream: true, stream_options: { include_usage: true } }));
    const streamed = ["", "", "", ""];
    for (const { index, text } of chunks.flatMap(({ choices }) => choices)) streamed[index] += text;
    expect([streamed, chunks.at(-1).usage]).toEqual([texts, reply.usage]);
  }
});

test("an empty completion is an answer, and takes one round", async () => {
  const { complete } = await serveScript(["<|endoftext|>"]);
  const reply = await complete({});
  expect([textsOf(reply), reply.usage.rounds.length]).toEqual([["|stop"], 1]);
});

test("control tokens are left out of the text unless they are asked for", async () => {
  const { complete } = await serveScript([thinks("Hm") + answers("ok")]);
  const prompt = ids("<|start|>assistant");
  expect(textsOf(await complete({ prompt }))).toEqual(["analysisHmassistantfinalok|stop"]);
  expect(textsOf(await complete({ prompt, skip_special_tokens: false }))).toEqual([
    `${thinks("Hm")}<|channel|>final<|message|>ok|stop`,
  ]);
});

test("a prompt that ends inside the analysis has its reasoning counted", async () => {
  const { complete } = await serveScript([` two three<|end|><|start|>assistant${answers("ok")}`]);
  const { round_details } = await complete({ prompt: ids("<|start|>assistant<|channel|>analysis<|message|>one") });
  expect(round_details[0].output_split).toEqual({ analysis: 2, commentary: 0, final: 1, framing: 7 });
});

test("logprobs and stop sequences work together", async () => {
  const { complete } = await serveScript([" red green blue"]);
  expect((await complete({ logprobs: 1, stop: " blue" })).choices[0]).toEqual({
    index: 0,
    text: " red green",
    finish_reason: "stop",
    logprobs: {
      tokens: [" red", " green"],
      token_logprobs: [-1, -2],
      top_logprobs: [{ " red": -1 }, { " green": -2 }],
      text_offset: [0, 4],
    },
  });
});

test.each([
  [{ prompt: undefined }, "prompt", /expected/],
  [{ prompt: "" }, "prompt", /at least one token/],
  [{ prompt: [1, -2] }, "prompt", /token ids from 0/],
  [{ prompt: [[1], [999_999]] }, "prompt", /token ids from 0/],
  [{ prompt: ["short", Array(5000).fill(1)] }, "prompt", /5000 tokens/],
  [{ suffix: "end" }, "suffix", /not supported/],
  [{ ignore_eos: true }, "ignore_eos", /not supported/],
  [{ best_of: 3 }, "best_of", /not supported/],
  [{ echo: true, logprobs: 0 }, "echo", /cannot score a prompt/],
])("bad request %# is refused by name, before any prompt has run", async (body, param, message) => {
  const { complete, engine } = await serveScript([]);
  await expect(complete(body)).rejects.toMatchObject({ status: 400, param, message: expect.stringMatching(message) });
  expect(engine.generations).toEqual([]);
});
