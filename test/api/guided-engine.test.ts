/** Nothing is scripted. demo was trained on neither JSON nor functions, so whatever shape it keeps to is the grammar's. */
import Ajv from "ajv";
import OpenAI from "openai";
import { afterAll, expect, test } from "vitest";
import { serve } from "../../src/index.ts";

const server = await serve({ model: "demo", tools: [], port: 0, logLevel: "silent" });
afterAll(() => server.close());
const client = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "unused", maxRetries: 0 });
const ask = (body) =>
  client.responses.create({ model: "demo", input: "What is 12 + 30?", max_output_tokens: 1000, ...body });

const SCHEMA = {
  type: "object",
  properties: {
    sum: { type: "integer", minimum: 10, maximum: 99 },
    mood: { enum: ["sure", "unsure"] },
    note: { type: "string", minLength: 2, maxLength: 12 },
  },
  required: ["sum", "mood", "note"],
  additionalProperties: false,
};
const ajv = new Ajv();
const expectValid = (json) => expect(ajv.validate(SCHEMA, JSON.parse(json)), json).toBe(true);
const text = { format: { type: "json_schema", name: "sum", schema: SCHEMA, strict: true } };

test("answers validate against the schema at any temperature, side by side with a free one", async () => {
  const sample = async (temperature, seed) => {
    const { choices } = await client.chat.completions.create({
      ...{ model: "demo", messages: [{ role: "user", content: "What is 12 + 30?" }], temperature, seed },
      response_format: { type: "json_schema", json_schema: { name: "sum", schema: SCHEMA, strict: true } },
    });
    return choices[0].message.content;
  };
  const [free, ...held] = await Promise.all([
    ask({ temperature: 0 }),
    sample(0, 1),
    sample(1, 2),
    sample(1, 3),
    sample(1.3, 4),
  ]);
  expect(free.output_text).toMatch(/need the python tool/);
  for (const json of held) expectValid(json);
});

test("a named tool is called, with valid arguments", async () => {
  const tools = ["first", "second"].map((name) => ({ type: "function", name, parameters: SCHEMA, strict: true }));
  for (const { name } of tools) {
    const { output, round_details } = await ask({ tools, tool_choice: { type: "function", name }, temperature: 0 });
    expect(output.at(-1)).toMatchObject({ type: "function_call", name, status: "completed" });
    expectValid(output.at(-1).arguments);
    expect(round_details.map(({ repairs }) => repairs)).toEqual([[]]);
  }
});

test("logprobs cover the answer, and are the model's own and not the grammar's", async () => {
  const scored = async (body) => {
    const response = await ask({ temperature: 0, top_logprobs: 5, ...body });
    const { logprobs } = response.output.at(-1).content[0];
    expect(Buffer.from(logprobs.flatMap(({ bytes }) => bytes)).toString()).toBe(response.output_text);
    for (const { logprob, top_logprobs } of logprobs) {
      const rivals = top_logprobs.map((it) => it.logprob);
      expect([rivals.length, rivals]).toEqual([5, rivals.toSorted((a, b) => b - a)]);
      expect(rivals.reduce((sum, it) => sum + Math.exp(it), 0)).toBeLessThan(1.0001);
      expect(logprob).toBeLessThanOrEqual(rivals[0]);
    }
    return logprobs;
  };
  for (const { token, logprob, top_logprobs } of await scored({}))
    expect(top_logprobs[0]).toMatchObject({ token, logprob });
  const [opening] = await scored({ text });
  expect(opening.token).toMatch(/^\{/);
  expect(opening.logprob).toBeLessThan(Math.log(0.01));
});

test("a follow-up to a forced call finds the whole first prompt in the cache", async () => {
  const tools = [{ type: "function", name: "add", parameters: SCHEMA, strict: true }];
  const request = { instructions: "Be exact.", tools, text, temperature: 0 };
  const first = await ask({ ...request, tool_choice: "required" });
  const second = await ask({
    ...request,
    previous_response_id: first.id,
    input: [{ type: "function_call_output", call_id: first.output.at(-1).call_id, output: "42" }],
  });
  expect(first.usage.input_tokens_details.cached_tokens).toBeLessThan(first.usage.input_tokens / 2);
  expect(second.usage.input_tokens_details.cached_tokens).toBeGreaterThanOrEqual(first.usage.input_tokens);
  expectValid(second.output_text || second.output.at(-1).arguments);
});
