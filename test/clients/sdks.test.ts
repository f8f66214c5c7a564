import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenResponses } from "@ai-sdk/open-responses";
import { createOpenAI } from "@ai-sdk/openai";
import {
  Agent,
  tool as agentTool,
  OpenAIChatCompletionsModel,
  OpenAIResponsesModel,
  Runner,
  setTracingDisabled,
} from "@openai/agents";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { expect, test } from "vitest";
import { z } from "zod";
import { ids, spell } from "../support/models/o200k.ts";
import { answers, calls, collect, serveScript, thinks } from "../support/scripted.ts";

setTracingDisabled(true);
globalThis.AI_SDK_LOG_WARNINGS = false;

const NUMBERS = z.object({ a: z.number(), b: z.number() });
const ADDS = thinks("Add them.") + calls("functions.add", '{"a":1,"b":2}');
const ANSWERS = thinks("Done.") + answers("It is 3.");
const hasSum = (prompt) =>
  spell(prompt).includes("‹start›functions.add to=assistant‹channel›commentary‹message›3‹end›");
const promptTokens = (engine) => engine.generations.reduce((sum, { prompt }) => sum + prompt.length, 0);

test.each([
  ["Responses", OpenAIResponsesModel],
  ["Chat Completions", OpenAIChatCompletionsModel],
])("@openai/agents streams a hand-off and a function tool over %s", async (_, Model) => {
  const handsOff = thinks("Not mine.") + calls("functions.transfer_to_Sums", "{}");
  const script = ({ prompt }) => (hasSum(prompt) ? ANSWERS : spell(prompt).includes("You add.") ? ADDS : handsOff);
  const { client, engine, lastPrompt } = await serveScript(script);
  const model = new Model(client, "scripted");
  const add = agentTool({
    name: "add",
    description: "Adds.",
    parameters: NUMBERS,
    execute: ({ a, b }) => String(a + b),
  });
  const sums = new Agent({ name: "Sums", instructions: "You add.", model, tools: [add] });
  const desk = new Agent({ name: "Desk", instructions: "You route.", model, handoffs: [sums] });

  const run = await new Runner({ tracingDisabled: true }).run(desk, "1 + 2?", { stream: true });
  const text = (await collect(run.toTextStream())).join("");
  await run.completed;
  expect([text, run.finalOutput, run.lastAgent.name]).toEqual(["It is 3.", "It is 3.", "Sums"]);
  expect(run.state.usage).toMatchObject({
    requests: 3,
    inputTokens: promptTokens(engine),
    outputTokens: ids(handsOff + ADDS + ANSWERS).length,
  });
  expect(lastPrompt()).toContain("Add them.");
});

const openai = (url) => createOpenAI({ baseURL: `${url}/v1`, apiKey: "unused" });
const PROVIDERS = [
  { name: "openai", modelAt: (url) => openai(url)("scripted") },
  {
    name: "openai with store false",
    modelAt: (url) => openai(url)("scripted"),
    providerOptions: { openai: { store: false } },
  },
  { name: "openai chat", modelAt: (url) => openai(url).chat("scripted") },
  {
    name: "open-responses",
    modelAt: (url) => createOpenResponses({ name: "local", url: `${url}/v1/responses` })("scripted"),
  },
  {
    name: "anthropic",
    modelAt: (url) => createAnthropic({ baseURL: `${url}/v1`, apiKey: "unused" })("scripted"),
    providerOptions: { anthropic: { thinking: { type: "adaptive" } } },
  },
];

test.each(
  PROVIDERS.flatMap((provider) =>
    [generateText, streamText].map((generate) => ({ ...provider, generate, how: generate.name })),
  ),
)("ai runs a tool loop with $how and the $name provider", async ({ modelAt, providerOptions, generate }) => {
  const { server, engine, lastPrompt } = await serveScript(({ prompt }) => ({
    output: hasSum(prompt) ? ANSWERS : ADDS,
    cached: 20,
  }));
  const result = await generate({
    model: modelAt(server.url),
    prompt: "1 + 2?",
    tools: { add: tool({ inputSchema: NUMBERS, execute: ({ a, b }) => a + b }) },
    stopWhen: stepCountIs(3),
    maxRetries: 0,
    providerOptions,
  });
  expect([await result.text, await result.finishReason]).toEqual(["It is 3.", "stop"]);
  expect(await result.totalUsage).toMatchObject({
    inputTokens: promptTokens(engine),
    inputTokenDetails: { cacheReadTokens: 40 },
    outputTokens: ids(ADDS + ANSWERS).length,
  });
  expect(lastPrompt().match(/Add them\./g)).toHaveLength(1);
});

test.each(PROVIDERS)(
  "ai's $name provider does not take an answer cut by a shutdown for a whole one",
  async (provider) => {
    const { server, engine } = await serveScript([{ output: "<|channel|>final<|message|>Half of", after: "stall" }]);
    const result = streamText({ model: provider.modelAt(server.url), prompt: "Hi", maxRetries: 0, onError: () => {} });
    const parts = collect(result.fullStream);
    await engine.stalled;
    await server.close();
    expect((await parts).at(-1)).toMatchObject({
      type: "finish",
      finishReason: expect.stringMatching(/^(other|error)$/),
    });
  },
);
