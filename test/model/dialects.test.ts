import { expect, test } from "vitest";
import { itemsOf } from "../support/items.ts";
import { ADD, PYTHON } from "../support/scripted.ts";
import { PLAIN, serveTemplate, WITH_TOOLS } from "./serve-template.ts";

const SMOLLM = `{# You are a helpful AI assistant named SmolLM #}${PLAIN}`;
const serveSmolLm = (script, hiddenSize = 2048) =>
  serveTemplate(SMOLLM, script, { tagsAreTokens: false, stated: { hiddenSize } });
const listOf = (...calls) => `<tool_call>${JSON.stringify(calls)}</tool_call>`;
const PYTHON_CALL = { name: "python", arguments: { code: "1+1" } };

test("SmolLM2's list of calls is run, and its result is put in plain words", async () => {
  const { ask, prompts, format } = await serveSmolLm([listOf(PYTHON_CALL), "Two.<|out|>"]);
  const response = await ask({ tools: [PYTHON] });
  expect(itemsOf(response)).toEqual(["python: 1+1 -> 2", "final_answer: Two."]);
  expect([format.knowsTools, response.round_details[0].repairs]).toEqual([true, []]);
  expect(prompts()[0]).toMatch(/<tools>\[.*"python".*\]<\/tools>/);
  expect(prompts()[1].slice(prompts()[0].length)).toMatch(
    /<\/tool_call>‹out›\n‹in›user:The result of that call is: 2\n.*‹out›\n‹in›assistant:$/,
  );
});

test("its smaller sizes were not trained to call, and have their tools described", async () => {
  expect((await serveSmolLm([], 576)).format.knowsTools).toBe(false);
});

test("of a list of several calls the first is made, and the repair says that there were more", async () => {
  const { ask } = await serveSmolLm([listOf({ name: "add", arguments: { a: 1 } }, PYTHON_CALL)]);
  const response = await ask({ tools: [ADD, PYTHON] });
  expect([itemsOf(response), response.round_details[0].repairs]).toEqual([['add: {"a":1}'], ["extra_call"]]);
});

test("an empty list is no call, and the model is asked for its answer", async () => {
  const { ask } = await serveSmolLm([listOf(), "Hello.<|out|>"]);
  const response = await ask({ tools: [ADD] });
  expect([itemsOf(response), response.round_details[0].repairs]).toEqual([
    ["final_answer: Hello."],
    ["missing_answer"],
  ]);
});

test("an error names tools as the format declared them", async () => {
  const { ask, prompts } = await serveSmolLm([listOf({ name: "subtract", arguments: {} }), "Sorry.<|out|>"]);
  await ask({ tools: [ADD, PYTHON] });
  expect(prompts()[1]).toMatch(/Error: the call to "subtract" names no tool. Call one of: (add, python|python, add);/);
  expect(prompts()[1]).not.toContain("functions.");
});

test("wherever the token limit cuts a call, no tag is shown and no tool is unknown", async () => {
  const call = listOf({ name: "add", arguments: { a: 1 } });
  const { ask } = await serveSmolLm([call]);
  for (let max_output_tokens = 2; max_output_tokens < call.length; max_output_tokens += 3) {
    const response = await ask({ tools: [ADD], max_output_tokens });
    expect([response.status, response.output_text, response.round_details[0].repairs]).toEqual(["incomplete", "", []]);
  }
});

test("a template's thought is closed at the budget, and its answer follows in the same turn", async () => {
  const { ask, prompts } = await serveTemplate(PLAIN, [`<think>${"abcdefghij".repeat(9)}`, "Done.<|out|>"]);
  const response = await ask({ thinking_token_budget: 4 });
  expect(itemsOf(response)).toEqual(["reasoning (incomplete): abcd", "final_answer: Done."]);
  expect(prompts()[1]).toBe("‹in›user:Hi‹out›\n‹in›assistant:‹think›abcd\n‹/think›\n\n");
  expect([response.answer_forced, response.usage.rounds[1].tool_output_tokens]).toEqual(["reasoning_budget", 4]);
});

test("a template's model that keeps calling is told, and cannot call again", async () => {
  const output = `<tool_call>${JSON.stringify(PYTHON_CALL)}</tool_call>`;
  const script = [{ output, fallback: ["<|out|>", "k"] }];
  const { ask, prompts, tool } = await serveTemplate(WITH_TOOLS, script, { limits: { rounds: 3 } });
  expect(await ask({ tools: [PYTHON] })).toMatchObject({
    status: "completed",
    answer_forced: "max_rounds",
    output_text: "k",
  });
  expect(tool.calls).toHaveLength(2);
  expect(prompts()[2]).toMatch(/‹in›tool:2\n\nYou have reached the limit on steps.*‹out›\n‹in›assistant:$/);
});
