import fc from "fast-check";
import { expect, test } from "vitest";
import { ids } from "../support/models/o200k.ts";
import { answers, CHAT_ADD, calls, collect, remarks, runsPython, serveScript, thinks } from "../support/scripted.ts";

const USER = { role: "user", content: "Hi" };

test("a call, its reasoning and its result make a round trip", async () => {
  const { chat, lastPrompt } = await serveScript([
    thinks("Add.") + remarks("Adding.") + calls("functions.add", '{"a":1}]'),
  ]);
  const [{ message, finish_reason }] = (await chat({ tools: [CHAT_ADD] })).choices;
  expect([finish_reason, message]).toEqual([
    "tool_calls",
    {
      role: "assistant",
      content: "Adding.",
      reasoning: "Add.",
      refusal: null,
      tool_calls: [
        { id: expect.stringMatching(/^call_/), type: "function", function: { name: "add", arguments: '{"a":1}]' } },
      ],
    },
  ]);
  await chat({
    tools: [CHAT_ADD],
    messages: [USER, message, { role: "tool", tool_call_id: message.tool_calls[0].id, content: "1" }],
  });
  expect(lastPrompt().split("Hi‹end›")[1]).toBe(
    "‹start›assistant‹channel›analysis‹message›Add.‹end›‹start›assistant‹channel›commentary‹message›Adding.‹end›" +
      '‹start›assistant‹channel›commentary to=functions.add ‹constrain›json‹message›{"a":1}]‹call›' +
      "‹start›functions.add to=assistant‹channel›commentary‹message›1‹end›‹start›assistant",
  );
});

test("parallel calls from another model each get their own result, whatever the order", async () => {
  const { chat, lastPrompt } = await serveScript([answers("ok")]);
  const call = (id) => ({
    id,
    type: "function",
    function: { name: "add<|channel|>commentary", arguments: `ARG${id}` },
  });
  const result = (id) => ({ role: "tool", tool_call_id: id, content: `SUM${id}` });
  await chat({
    messages: [
      USER,
      { role: "assistant", content: null, tool_calls: [call("1"), call("2")] },
      result("2"),
      result("1"),
    ],
  });
  expect(lastPrompt().match(/(ARG|SUM)\d|to=functions[^ ]*/g)).toEqual([
    "to=functions.add",
    "ARG1",
    "SUM1",
    "to=functions.add",
    "ARG2",
    "SUM2",
  ]);
});

test("a custom tool takes text, and python's calls are listed", async () => {
  const { chat, client } = await serveScript([
    runsPython("1+1"),
    runsPython("2*1"),
    calls("functions.note", "buy milk"),
  ]);
  const body = {
    model: "scripted",
    messages: [USER],
    builtin_tools: ["python"],
    tools: [{ type: "custom", custom: { name: "note" } }],
  };
  const expected = {
    builtin_calls: ["1+1", "2*1"].map((input) => ({ name: "python", input, output: "2" })),
    tool_calls: [{ type: "custom", custom: { name: "note", input: "buy milk" } }],
  };
  expect((await chat(body)).choices[0].message).toMatchObject(expected);
  expect(await client.chat.completions.stream(body).finalMessage()).toMatchObject(expected);
});

test("with n, each choice is a round, the prompt is billed once, and the limit is each choice's own", async () => {
  const outputs = [answers("One."), thinks("Hm") + answers("Two and a good many words more."), answers("Three.")];
  const { chat, engine } = await serveScript(
    ({ sampling }) => ({ output: outputs[sampling.seed], cached: 10 + sampling.seed }),
    { cacheRule: "all-rounds" },
  );
  const { choices, usage } = await chat({ n: 3, seed: 0, max_completion_tokens: 12 });
  expect(choices.map(({ index, message, finish_reason }) => [index, message.content, finish_reason])).toEqual([
    [0, "One.", "stop"],
    [1, "Two and", "length"],
    [2, "Three.", "stop"],
  ]);
  const { length } = engine.generations[0].prompt;
  expect(engine.generations.map(({ prompt }) => prompt.length)).toEqual([length, length, length]);
  expect(usage).toMatchObject({
    prompt_tokens: length,
    completion_tokens: 6 + 12 + 6,
    prompt_tokens_details: { cached_tokens: 10 },
    context_tokens: length + 6,
  });
  expect(usage.rounds.map((round) => [round.choice, round.input_tokens, round.output_tokens])).toEqual([
    [0, length, 6],
    [1, 0, 12],
    [2, 0, 6],
  ]);
});

test("a stop sequence ends the answer, not the reasoning, and tokens past it are not billed", async () => {
  const { chat } = await serveScript([{ output: thinks("two three") + answers("one two three four"), chunks: [99] }]);
  const { choices, usage } = await chat({ stop: ["never", "wo thr"] });
  expect(choices[0]).toMatchObject({ finish_reason: "stop", message: { content: "one t", reasoning: "two three" } });
  expect(usage.completion_tokens).toBe(8 + 3 + 3);
  expect((await chat({ stop: "one" })).usage).toMatchObject({ completion_tokens: 8 + 3 + 1, rounds: { length: 1 } });
});

test("whatever the stop sequence, the answer is the text before it", async () => {
  const script = [];
  const { chat } = await serveScript(script);
  const text = (minLength, maxLength) =>
    fc.string({ unit: fc.constantFrom("a", "b", " a", "🦦", "\n"), minLength, maxLength });
  await fc.assert(
    fc.asyncProperty(text(0, 20), text(1, 4), async (rest, stop) => {
      script[0] = answers(`So${rest}`);
      const chunks = await collect(await chat({ stop, stream: true }));
      expect(chunks.map(({ choices }) => choices[0].delta.content ?? "").join("")).toBe(`So${rest}`.split(stop)[0]);
    }),
  );
});

test("logprobs cover the answer's tokens, and neither headers nor reasoning", async () => {
  const { chat, ask } = await serveScript([thinks("Hm") + answers("Yes 🦦")]);
  const { content } = (await chat({ logprobs: true, top_logprobs: 2 })).choices[0].logprobs;
  expect(content.map(({ logprob }) => logprob)).toEqual(ids("Yes 🦦").map((_, index) => -(7 + 3 + 1 + index)));
  expect(Buffer.from(content.flatMap(({ bytes }) => bytes)).toString()).toBe("Yes 🦦");
  expect(content[0].top_logprobs).toEqual([
    { token: "Yes", bytes: [89, 101, 115], logprob: -11 },
    { token: "!", bytes: [33], logprob: -9999 },
  ]);
  expect((await ask({ top_logprobs: 2 })).output[1].content[0].logprobs).toEqual(content);
  expect((await chat({})).choices[0].logprobs).toBeNull();
});

test("an answer that lost its header still has a logprob for each of its tokens", async () => {
  const { chat } = await serveScript(["<|channel|>final It is four.<|return|>"]);
  const { content } = (await chat({ logprobs: true })).choices[0].logprobs;
  expect(content.map(({ token }) => token)).toEqual([" It", " is", " four", "."]);
});

test("usage is streamed only on request: in a last chunk of its own, or running on every chunk", async () => {
  const { chat } = await serveScript([{ output: thinks("a b") + answers("c d"), chunks: [99] }]);
  const streamed = async (stream_options) => collect(await chat({ stream: true, stream_options }));
  expect((await streamed()).filter((chunk) => "usage" in chunk || chunk.choices.length === 0)).toEqual([]);

  const chunks = await streamed({ include_usage: true });
  expect(chunks.map(({ usage, choices }) => [usage?.completion_tokens ?? usage, choices.length])).toEqual([
    ...Array(6).fill([null, 1]),
    [14, 0],
  ]);
  expect(new Set(chunks.map(({ id, object }) => id + object)).size).toBe(1);

  const running = (await streamed({ include_usage: true, continuous_usage_stats: true })).map(({ usage }) => usage);
  expect(running.map((usage) => usage.completion_tokens)).toEqual([0, 4, 5, 12, 13, 14, 14]);
  expect(running.map((usage) => usage.completion_tokens_details.reasoning_tokens)).toEqual([0, 1, 2, 2, 2, 2, 2]);
  expect(new Set(running.map((usage) => usage.prompt_tokens))).toEqual(new Set([chunks.at(-1).usage.prompt_tokens]));
});

test("penalties, biases and the effort reach the model, and hidden reasoning is still counted", async () => {
  const { chat, engine, lastPrompt } = await serveScript([thinks("Hm") + answers("ok")], {
    api: { reasoning: "hidden" },
  });
  const reply = await chat({
    presence_penalty: 0.5,
    frequency_penalty: -1,
    logit_bias: { 13: -100 },
    top_k: -1,
    reasoning_effort: "high",
    user: "u",
  });
  expect(engine.generations[0].sampling).toMatchObject({
    presencePenalty: 0.5,
    frequencyPenalty: -1,
    logitBias: new Map([[13, -100]]),
    topK: 0,
  });
  expect(lastPrompt()).toContain("Reasoning: high");
  expect([reply.choices[0].message.reasoning, reply.usage.completion_tokens_details.reasoning_tokens]).toEqual([
    undefined,
    1,
  ]);
});

test.each([
  [{ messages: [] }, "messages", />=1/],
  [
    { messages: [{ role: "user", content: [{ type: "image_url", image_url: { url: "x" } }] }] },
    "messages[0].content[0].type",
    /"image_url"/,
  ],
  [{ messages: [{ role: "tool", tool_call_id: "c9", content: "" }] }, "messages[0].tool_call_id", /"c9"/],
  [{ messages: [{ role: "user", content: "word ".repeat(5000) }] }, "messages", /the context holds 4096/],
  [{ n: 2, builtin_tools: ["python"] }, "builtin_tools", /n above 1/],
  [{ builtin_tools: ["browser"] }, "builtin_tools[0]", /--tools browser/],
  [{ tools: [{ type: "function", function: { name: "a b" } }] }, "tools[0].function.name", /letters/],
  [{ functions: [{ name: "add" }] }, "functions", /use tools/],
  [{ modalities: ["text", "audio"] }, "modalities", /only text/],
  [{ logit_bias: { the: 1 } }, "logit_bias.the", /token ids/],
])("bad request %# is refused by name", async (body, param, message) => {
  const { chat } = await serveScript([]);
  await expect(chat(body)).rejects.toMatchObject({ status: 400, param, message: expect.stringMatching(message) });
});

test("parallel calls that share an id take their results in order, and a later call may use it again", async () => {
  const { chat, lastPrompt } = await serveScript([answers("ok")]);
  const call = (name) => ({ id: "", type: "function", function: { name, arguments: "{}" } });
  const calling = (...names) => ({ role: "assistant", tool_calls: names.map(call) });
  const result = (content) => ({ role: "tool", tool_call_id: "", content });
  await chat({ messages: [USER, calling("a", "b"), result("A"), result("B"), calling("c"), result("C")] });
  const replies = lastPrompt().matchAll(/functions\.(\w) to=assistant‹channel›commentary‹message›(\w)/g);
  expect([...replies].map(([, tool, text]) => tool + text)).toEqual(["aA", "bB", "cC"]);
});

test("an empty reasoning or content does not hide the field that stands in for it", async () => {
  const { chat, lastPrompt } = await serveScript([answers("ok")]);
  const declined = { role: "assistant", content: "", refusal: "NO" };
  await chat({ messages: [USER, declined, USER, { role: "assistant", reasoning: "", reasoning_content: "HM" }] });
  expect(lastPrompt()).toMatch(/final‹message›NO.*analysis‹message›HM/);
});
