import { Tiktoken } from "js-tiktoken/lite";
import o200kBase from "js-tiktoken/ranks/o200k_base";
import { expect, test } from "vitest";
import { choiceCounts, WAYS } from "../support/apis.ts";
import { unspell } from "../support/models/o200k.ts";
import {
  ADD,
  answers,
  CODE_EXECUTION,
  collect,
  MESSAGES_ADD,
  PYTHON,
  runsPython,
  serveScript,
  thinks,
} from "../support/scripted.ts";

/** Another implementation than the product's, given the control ids as Harmony's guide lists them. */
const tiktoken = new Tiktoken(o200kBase, {
  "<|return|>": 200002,
  "<|channel|>": 200005,
  "<|start|>": 200006,
  "<|end|>": 200007,
  "<|message|>": 200008,
  "<|call|>": 200012,
});
const idsOf = (text) => tiktoken.encode(text, "all");
const count = (text) => idsOf(text).length;

const THOUGHT = "Otters 🦦 hold hands; so add.";
const CODE = "print(40 + 2)";
const PROMPT =
  "<|start|>system<|message|>You are ChatGPT, a large language model trained by OpenAI.\nKnowledge cutoff: 2024-06\n" +
  "Current date: 2030-05-06\n\nReasoning: medium\n\n" +
  "# Valid channels: analysis, commentary, final. Channel must be included for every message.<|end|>" +
  "<|start|>user<|message|>Hi<|end|><|start|>assistant";

test("one round has the same counts through all four APIs, streamed and not, and they are tiktoken's", async () => {
  const output = thinks(THOUGHT) + answers("It is 42, naïvely.");
  const served = await serveScript([{ output, cached: 32 }]);
  const [input, generated, reasoning] = [count(PROMPT), count(output), count(THOUGHT)];
  const expected = {
    input,
    cached: 32,
    output: generated,
    reasoning,
    context: input + generated,
    rounds: [[input, generated, reasoning, 0]],
  };

  for (const way of WAYS) expect((await way.ask(served, false)).counts, way.api).toEqual(expected);
  const body = { prompt: idsOf(PROMPT), max_tokens: 100 };
  const chunks = await collect(
    await served.complete({ ...body, stream: true, stream_options: { include_usage: true } }),
  );
  expect([await served.complete(body), chunks.at(-1)].map(({ usage }) => choiceCounts(usage))).toEqual([
    expected,
    expected,
  ]);
  expect(served.engine.generations.map(({ prompt }) => prompt)).toEqual(Array(8).fill(idsOf(PROMPT)));
});

test.each([
  ["first-round", 64],
  ["all-rounds", 64 + 200],
])("a run that calls python has the same counts wherever python can be had (%s)", async (cacheRule, cached) => {
  const outputs = [thinks(THOUGHT) + runsPython(CODE), answers("It is 42.")];
  const script = [
    { output: outputs[0], cached: 64 },
    { output: outputs[1], cached: 200 },
  ];
  const served = await serveScript(script, { result: "42", cacheRule });
  const results = [];
  for (const way of WAYS) results.push(await way.ask(served));

  const appended = "<|start|>python to=assistant<|channel|>analysis<|message|>42<|end|><|start|>assistant";
  const second = unspell(served.lastPrompt());
  expect(second.endsWith(outputs[0] + appended)).toBe(true);
  const inputs = [count(second.slice(0, -(outputs[0] + appended).length)), count(second)];
  const reasoning = count(THOUGHT) + count(CODE);
  const counts = {
    input: inputs[0] + inputs[1],
    cached,
    output: count(outputs[0]) + count(outputs[1]),
    reasoning,
    context: inputs[1] + count(outputs[1]),
    rounds: [
      [inputs[0], count(outputs[0]), reasoning, 0],
      [inputs[1], count(outputs[1]), 0, count(appended)],
    ],
  };
  expect(results).toEqual(Array(6).fill({ said: "It is 42.", thought: THOUGHT, calls: [], repairs: [], counts }));
});

test("both counting routes give what a run is then billed, also past the context, and run nothing", async () => {
  const { client, anthropic, ask, engine } = await serveScript([answers("ok")]);
  const counted = async (content, tools) => [
    (await client.responses.inputTokens.count({ input: content, tools: tools ? [PYTHON, ADD] : [] })).input_tokens,
    (
      await anthropic.messages.countTokens({
        model: "scripted",
        messages: [{ role: "user", content }],
        tools: tools ? [CODE_EXECUTION, MESSAGES_ADD] : [],
      })
    ).input_tokens,
  ];
  const long = "many words ".repeat(9000);
  expect(await counted(long, false)).toEqual(Array(2).fill(count(PROMPT.replace("Hi", long))));
  const withTools = await counted("Hi", true);
  expect(engine.generations).toEqual([]);
  expect(withTools).toEqual(Array(2).fill((await ask({ tools: [PYTHON, ADD] })).usage.input_tokens));
});
