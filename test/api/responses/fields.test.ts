/** A field that changes the result is honoured or refused. */
import { expect, test } from "vitest";
import { ADD, answers, serveScript, thinks } from "../../support/scripted.ts";

const { ask, lastPrompt } = await serveScript([thinks("Hm.") + answers("one, two")], { isShared: true });

test.each([
  [{ previous_input_messages: [{ role: "user", content: "Earlier" }] }, "previous_input_messages"],
  [{ enable_response_messages: true }, "enable_response_messages"],
  [{ structured_outputs: { regex: "a" } }, "structured_outputs"],
  [{ repetition_penalty: 1.2 }, "repetition_penalty"],
  [{ multi_agent: { enabled: true } }, "multi_agent.enabled"],
  [{ prompt_cache_options: { prewarm: true } }, "prompt_cache_options.prewarm"],
  [{ reasoning: { mode: "pro" } }, "reasoning.mode"],
  [{ tools: [{ ...ADD, allowed_callers: ["programmatic"] }] }, "tools[0].allowed_callers"],
])("%j is refused by name", async (body, param) => {
  await expect(ask(body)).rejects.toMatchObject({
    status: 400,
    param,
    message: expect.stringMatching(/not supported/),
  });
});

test.each([
  [{ chat_template_kwargs: { reasoning_effort: "high" } }, "Reasoning: high"],
  [{ reasoning_effort: "low" }, "Reasoning: low"],
  [{ text: { verbosity: "low" } }, "Keep your answer short."],
  [{ tools: [{ ...ADD, allowed_callers: ["direct", "programmatic"] }], repetition_penalty: 1 }, "type add"],
  [{ tools: [{ ...ADD, output_schema: { type: "number" } }] }, '// It returns JSON of this schema: {"type":"number"}'],
])("%j reaches the prompt", async (body, shown) => {
  await ask(body);
  expect(lastPrompt()).toContain(shown);
});

test("stop ends the answer, and reasoning is summarised or hidden by its other names", async () => {
  expect((await ask({ stop: "," })).output_text).toBe("one");
  expect((await ask({ reasoning: { generate_summary: "auto" } })).output[0].summary).toMatchObject([{ text: "Hm." }]);
  expect((await ask({ reasoning: { exclude: true } })).output[0]).toMatchObject({ content: [], summary: [] });
});

test("the echo has the fields that the Open Responses schema requires", async () => {
  const tool_choice = { type: "allowed_tools", tools: [{ type: "function", name: "add" }] };
  expect((await ask({ tools: [ADD], tool_choice })).tool_choice).toEqual({ ...tool_choice, mode: "auto" });
  const none = await ask({ tools: [ADD], tool_choice: { ...tool_choice, mode: "none" } });
  expect([none.tool_choice.mode, lastPrompt().includes("type add")]).toEqual(["none", false]);

  const format = { type: "json_schema", name: "n", schema: { type: "number" } };
  const { text } = await (await serveScript([answers("1")])).ask({ text: { format } });
  expect(text.format).toEqual({ ...format, description: null, strict: false });
});
