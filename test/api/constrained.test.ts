import { zodResponseFormat, zodTextFormat } from "openai/helpers/zod";
import { expect, test } from "vitest";
import { z } from "zod";
import { itemsOf } from "../support/items.ts";
import {
  ADD,
  answers,
  CHAT_ADD,
  calls,
  MESSAGES_ADD,
  PYTHON,
  runsPython,
  serveScript,
  thinks,
} from "../support/scripted.ts";

const N = { type: "object", properties: { n: { type: "integer" } }, required: ["n"], additionalProperties: false };
const FREE = "Not JSON at all: {[ <|x|";
/** What the scripted model reaches for once it has been stopped from writing what it wanted. */
const CLOSERS = ["<|call|>", "<|return|>", "<|message|>", "}", "7", '"', ":", "{", "commentary"];
const stubborn = (output) => ({ output, fallback: CLOSERS });
const SUBTRACT = { ...ADD, name: "subtract" };

test("a schema holds the answer in every API, and leaves the reasoning free", async () => {
  const { client, message } = await serveScript([stubborn(thinks(FREE) + answers("I would rather not."))]);
  const shape = z.object({ n: z.int() });
  const response = await client.responses.parse({ input: "Hi", text: { format: zodTextFormat(shape, "n") } });
  expect([itemsOf(response)[0], response.output_parsed, response.round_details[0].repairs]).toEqual([
    `reasoning: ${FREE}`,
    { n: 7 },
    [],
  ]);
  const chat = await client.chat.completions.parse({
    messages: [{ role: "user", content: "Hi" }],
    response_format: zodResponseFormat(shape, "n"),
  });
  expect(chat.choices[0].message).toMatchObject({ reasoning: FREE, parsed: { n: 7 } });
  const { content } = await message({ output_config: { format: { type: "json_schema", schema: N } } });
  expect(JSON.parse(content[0].text)).toEqual({ n: 7 });
});

test("a model that already keeps to the schema is not touched, and one that skips the header cannot", async () => {
  const script = [answers('{"n": 3}')];
  const { ask } = await serveScript(script);
  const text = { format: { type: "json_schema", name: "n", schema: N } };
  expect((await ask({ text })).output_text).toBe('{"n": 3}');
  script[0] = { output: "Sorry.<|return|>", fallback: ["<|channel|>", "final", ...CLOSERS] };
  expect(JSON.parse((await ask({ text })).output_text)).toEqual({ n: 7 });
});

test("a strict tool's arguments fit its schema, and the model may still just answer", async () => {
  const script = [stubborn(calls("functions.add", '{"n":"three"}'))];
  const { ask } = await serveScript(script);
  const tools = [{ ...ADD, parameters: N, strict: true }];
  expect(itemsOf(await ask({ tools }))).toEqual(['add: {"n":7}']);
  script[0] = answers(FREE);
  expect(itemsOf(await ask({ tools }))).toEqual([`final_answer: ${FREE}`]);
});

test("a model that is asked for its missing answer cannot slip in a call that breaks a strict schema", async () => {
  const late = `So.<|end|><|start|>assistant${calls("functions.add", '{"n":"three"}')}`;
  const { ask } = await serveScript([answers(""), stubborn(late)]);
  const response = await ask({ tools: [{ ...ADD, parameters: N, strict: true }] });
  expect([response.round_details[0].repairs, itemsOf(response)]).toEqual([["missing_answer"], ["final_answer: So."]]);
});

test("a required call is forced on a model that prefers to answer, in every API", async () => {
  const { ask, chat, message } = await serveScript([
    { output: thinks("No need.") + answers("3"), fallback: [" to", ...CLOSERS] },
  ]);
  expect(itemsOf(await ask({ tools: [ADD], tool_choice: "required" }))).toEqual(["reasoning: No need.", "add: {}"]);
  expect((await chat({ tools: [CHAT_ADD], tool_choice: "required" })).choices[0].finish_reason).toBe("tool_calls");
  expect((await message({ tools: [MESSAGES_ADD], tool_choice: { type: "any" } })).stop_reason).toBe("tool_use");
});

test("the one tool that is forced keeps to its schema without being strict, unless that cannot be enforced", async () => {
  const { ask } = await serveScript([stubborn(calls("functions.add", '{"n":"three"}'))]);
  const forcing = async (parameters) =>
    itemsOf(await ask({ tools: [{ ...ADD, parameters }], tool_choice: "required" }));
  expect(await forcing(N)).toEqual(['add: {"n":7}']);
  expect(await forcing({ ...N, patternProperties: { a: {} } })).toEqual(['add: {"n":"three"}']);
});

test("a named or allowed tool is the one called, though the model is shown them all", async () => {
  const { ask, chat, message, lastPrompt } = await serveScript([stubborn(calls("functions.add", "{}"))]);
  const named = { type: "function", name: "subtract" };
  for (const tool_choice of [named, { type: "allowed_tools", mode: "auto", tools: [named] }]) {
    expect(itemsOf(await ask({ tools: [ADD, SUBTRACT], tool_choice }))).toEqual(["subtract: {}"]);
    expect(lastPrompt()).toContain("type add =");
  }
  const inChat = { type: "function", function: { name: "subtract" } };
  expect(
    (await chat({ tools: [CHAT_ADD, inChat], tool_choice: inChat })).choices[0].message.tool_calls[0].function.name,
  ).toBe("subtract");
  const tools = [MESSAGES_ADD, { ...MESSAGES_ADD, name: "subtract" }];
  expect((await message({ tools, tool_choice: { type: "tool", name: "subtract" } })).content[0].name).toBe("subtract");
});

test("after a forced python call the model is free to answer", async () => {
  const { ask, engine } = await serveScript([runsPython("1+1"), answers("Two.")]);
  expect(itemsOf(await ask({ tools: [PYTHON], tool_choice: { type: "code_interpreter" } }))).toEqual([
    "python: 1+1 -> 2",
    "final_answer: Two.",
  ]);
  expect(engine.generations.map(({ guide }) => guide !== undefined)).toEqual([true, false]);
});

test.each([
  ["regex", "a7{2}", "a77"],
  ["lark", 'start: "a" DIGIT\n%import common.DIGIT', "a7"],
])("a custom tool's input keeps to its %s grammar", async (syntax, definition, input) => {
  const { ask } = await serveScript([stubborn(calls("functions.code", "a b c"))]);
  const tools = [{ type: "custom", name: "code", format: { type: "grammar", syntax, definition } }];
  expect(itemsOf(await ask({ tools }))).toEqual([`code: ${input}`]);
});

test("a schema that cannot be enforced is refused with its keyword, before anything runs", async () => {
  const { ask, chat, engine } = await serveScript([answers("ok")]);
  const schema = { type: "object", properties: { list: { type: "array", uniqueItems: true } } };
  const refusal = (param) => ({ status: 400, param, message: expect.stringContaining("uniqueItems") });
  const text = { format: { type: "json_schema", name: "n", schema, strict: true } };
  await expect(ask({ text })).rejects.toMatchObject(refusal("text.format.schema"));
  await expect(ask({ text, tools: [PYTHON], tool_choice: "required" })).rejects.toMatchObject(
    refusal("text.format.schema"),
  );
  const tools = [{ type: "function", function: { name: "f", parameters: schema, strict: true } }];
  await expect(chat({ tools })).rejects.toMatchObject(refusal("tools[0].function.parameters"));
  expect(engine.generations).toEqual([]);
  expect((await ask({ tools: [{ ...ADD, parameters: schema }] })).status).toBe("completed");
});
