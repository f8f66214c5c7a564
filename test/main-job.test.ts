/** Nothing is scripted here: the demo model on onnxruntime, the python sandbox, the server and the official client. */

import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import OpenAI from "openai";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { createRuntime, serve } from "../src/index.ts";
import { DEMO } from "./support/files.ts";
import { arithmeticQuestions } from "./support/models/questions.ts";
import { slowTest } from "./support/slow.ts";

const server = await serve({ model: "demo", port: 0, logLevel: "silent" });
afterAll(() => server.close());
const client = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "unused", maxRetries: 0 });
const tools = [{ type: "code_interpreter", container: { type: "auto" } }];
const QUESTION = { model: "demo", input: "What is 7351 * 482?", tools };

const withoutIds = (output) =>
  JSON.parse(JSON.stringify(output, (key, value) => (/^(id|container_id|parsed)$/.test(key) ? undefined : value)));

test("demo reasons, calls python and answers, and round 2 reuses all of round 1 but one token", async () => {
  const { output, output_text, usage } = await client.responses.create(QUESTION);
  expect(output).toMatchObject([
    { type: "reasoning" },
    { type: "code_interpreter_call", code: "7351 * 482", outputs: [{ logs: "3543182" }] },
    { type: "message" },
  ]);
  expect(output_text).toContain("3543182");
  const [first, second] = usage.rounds;
  expect(usage.rounds).toHaveLength(2);
  expect(second.cached_tokens).toBe(first.input_tokens + first.output_tokens - 1);
  expect(second.input_tokens).toBe(first.input_tokens + first.output_tokens + second.tool_output_tokens);
});

test("the client gets the same items and usage, streamed and not", async () => {
  await client.responses.create(QUESTION); // So that both meet the same cache.
  const plain = await client.responses.create(QUESTION);
  const streamed = await client.responses.stream(QUESTION).finalResponse();
  expect([withoutIds(streamed.output), streamed.usage]).toEqual([withoutIds(plain.output), plain.usage]);
  expect(plain.usage.input_tokens_details.cached_tokens).toBe(plain.usage.rounds[0].input_tokens - 1);
});

test("demo says what it is when asked anything else, and then goes on with arithmetic", async () => {
  const asked = [{ role: "user", content: "Who painted the Night Watch?" }];
  const first = await client.responses.create({ ...QUESTION, input: asked });
  expect(first.output_text).toMatch(/^I am demo/);
  const next = await client.responses.create({
    ...QUESTION,
    instructions: "Be brief.",
    input: [...asked, ...first.output, { role: "user", content: "And 81 / 4?" }],
  });
  expect(next.output_text).toBe("81 / 4 = 20.25");
});

slowTest("demo gets 95 of 100 unseen questions right (needs TEST_SLOW)", { timeout: 900_000 }, async () => {
  const wrong = [];
  const questions = arithmeticQuestions(100);
  const askInTurn = async () => {
    for (let next = questions.pop(); next; next = questions.pop()) {
      const { output_text } = await client.responses.create({ ...QUESTION, input: next.input });
      if (!output_text.endsWith(`= ${next.answer}`)) wrong.push(`${next.input} ${output_text}`);
    }
  };
  await Promise.all([askInTurn(), askInTurn(), askInTurn()]);
  console.log(`demo: ${100 - wrong.length} of 100 right`, wrong);
  expect(wrong.length).toBeLessThanOrEqual(5);
});

test("demo is under 5 MB", () => {
  expect(readdirSync(DEMO).reduce((sum, name) => sum + statSync(join(DEMO, name)).size, 0)).toBeLessThan(5e6);
});

test("the library serves the same API, from any folder, and refuses work once closed", async () => {
  const runtime = await createRuntime({ model: DEMO, tools: [], context: 256 });
  onTestFinished(() => runtime.close());
  expect(runtime.model).toMatchObject({ id: "demo", context_window: 256, builtin_tools: [] });
  expect((await runtime.respond({ input: "What is 2 + 2?" })).output.at(-1).content[0].text).toMatch(
    /need the python tool/,
  );
  expect(await runtime.respond({ input: "Hi" }, { signal: AbortSignal.abort() })).toMatchObject({
    status: "cancelled",
    usage: { total_tokens: 0 },
  });
  await expect(runtime.respond({ input: "7".repeat(300) })).rejects.toMatchObject({
    name: "RuntimeError",
    code: "context_length_exceeded",
  });
  await runtime.close();
  await expect(runtime.respond({ input: "Hi" })).rejects.toMatchObject({ code: "unavailable" });
});
