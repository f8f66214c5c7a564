import { describe, expect, test } from "vitest";
import { itemsOf } from "../support/items.ts";
import { ADD, PYTHON } from "../support/scripted.ts";
import { PLAIN, serveTemplate, WITH_TOOLS } from "./serve-template.ts";

const object = (n) => ({ type: "object", properties: { n }, required: ["n"], additionalProperties: false });
const N = object({ type: "integer" });
const formatOf = (schema) => ({ format: { type: "json_schema", name: "n", schema } });
const call = (name, values) => `<tool_call>\n{"name": "${name}", "arguments": ${values}}\n</tool_call><|out|>`;
/** Once stopped from writing `output`, the model takes the first of these that it may, or else the lowest byte. */
const stubborn = (output, favourites = []) => ({
  output,
  fallback: [...favourites, "<|out|>", "}", "7", '"', ":", ",", "{", "<"],
});

describe.each([
  ["knows tools, and whose tags are tokens", WITH_TOOLS, true],
  ["knows none, and whose tags are text", PLAIN, false],
])("with a template that %s", (_, template, tagsAreTokens) => {
  const serve = (...script) => serveTemplate(template, script, { tagsAreTokens });

  test("a schema holds the answer and not the thinking", async () => {
    const { ask, prompts } = await serve(stubborn("<think>No {JSON</think>I would rather not.<|out|>"));
    expect(itemsOf(await ask({ text: formatOf(N) }))).toEqual(["reasoning: No {JSON", 'final_answer: {"n":7}']);
    expect(prompts()[0]).toContain(JSON.stringify(N));
  });

  test("a named tool is forced on a model that prefers to answer", async () => {
    const { ask } = await serve(stubborn("Three.<|out|>", tagsAreTokens ? ["<tool_call>"] : []));
    const tools = [ADD, { ...ADD, name: "count", parameters: N, strict: true }];
    expect(itemsOf(await ask({ tools, tool_choice: { type: "function", name: "count" } }))).toEqual(['count: {"n":7}']);
  });

  test("a schema still holds after a python call", async () => {
    const { ask } = await serve(call("python", '{"code": "1+1"}'), stubborn("Two.<|out|>"));
    const response = await ask({ tools: [PYTHON], text: formatOf(N) });
    expect(itemsOf(response)).toEqual(["python: 1+1 -> 2", 'final_answer: {"n":7}']);
  });

  test("a tag inside a JSON string is text", async () => {
    const value = '{"n":"\\"</tool_call> <tool_call> <think>"}';
    const spelt = (before, after) => ({ output: [...Buffer.from(before + value + after), 257] });
    const schema = object({ type: "string" });
    const request = { tools: [{ ...ADD, parameters: schema, strict: true }], text: formatOf(schema) };
    expect(itemsOf(await (await serve(spelt("", ""))).ask(request))).toEqual([`final_answer: ${value}`]);
    const calling = await serve(spelt('<tool_call>{"name":"add","arguments":', "}</tool_call>"));
    expect(itemsOf(await calling.ask(request))).toEqual([`add: ${value}`]);
  });

  test("a custom tool's input is unwrapped, and wrapped again in the history", async () => {
    const { ask, prompts } = await serve(call("note", '{"input": "a \\"b\\"\\n"}'));
    const tools = [{ type: "custom", name: "note" }];
    const first = await ask({ tools, tool_choice: "required" });
    expect(first.output).toMatchObject([{ type: "custom_tool_call", name: "note", input: 'a "b"\n' }]);
    const input = [{ type: "custom_tool_call_output", call_id: first.output[0].call_id, output: "noted" }];
    await ask({ tools, previous_response_id: first.id, input });
    expect(prompts()[1]).toMatch(/\{"input": ?"a \\"b\\"\\n"\}.*noted/s);
  });

  test("a custom tool's input keeps to its grammar", async () => {
    const { ask } = await serve(stubborn(call("note", '{"input": "a b c"}')));
    const format = { type: "grammar", syntax: "lark", definition: 'start: "a\\"" LF /\\d/\n%import common.LF' };
    expect(itemsOf(await ask({ tools: [{ type: "custom", name: "note", format }] }))).toEqual(['note: a"\n7']);
  });

  test("a tool in a namespace is called by its dotted name, and held to its own schema", async () => {
    const { ask, prompts } = await serve(stubborn(call("calc.add", '{"a": 1}')));
    const calc = { type: "namespace", name: "calc", description: "", tools: [{ ...ADD, parameters: N, strict: true }] };
    const { output } = await ask({ tools: [ADD, calc] });
    expect(output).toMatchObject([{ type: "function_call", namespace: "calc", name: "add", arguments: '{"n":7}' }]);
    expect(prompts()[0]).toContain("calc.add");
  });

  test("an integer that a double cannot hold reaches the client as written", async () => {
    const { ask } = await serve(call("add", '{"n": 9007199254740993}'));
    const tools = [{ ...ADD, parameters: N, strict: true }];
    expect(itemsOf(await ask({ tools }))).toEqual(['add: {"n": 9007199254740993}']);
  });
});

test("half a character at the end of a thought stays out of the JSON", async () => {
  const [think, endThink, stop] = [258, 259, 257];
  const output = [think, 0x61, 0xe4, endThink, ...Buffer.from('{"n":1}'), stop];
  const { ask } = await serveTemplate(PLAIN, [{ output }]);
  expect(itemsOf(await ask({ text: formatOf(N) }))).toEqual(["reasoning: a\ufffd", 'final_answer: {"n":1}']);
});
