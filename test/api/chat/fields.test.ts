/** Settings as gpt-oss's other servers and gateways spell them. */
import { expect, test } from "vitest";
import { answers, runsPython, serveScript, thinks } from "../../support/scripted.ts";

const { chat, engine, lastPrompt } = await serveScript([thinks("Hm.") + answers("{}")], { isShared: true });

const HI = { role: "user", content: "Hi" };

test.each([
  [{ chat_template_kwargs: { reasoning_effort: "high" } }, "high"],
  [{ chat_template_args: { reasoning_effort: "low" } }, "low"],
  [{ reasoning: { effort: "high" } }, "high"],
  [{ output_config: { effort: "max" } }, "high"],
  [{ think: "high" }, "high"],
  [{ messages: [{ role: "system", content: "Be kind.\nReasoning: high" }, HI] }, "high"],
  [{ messages: [{ role: "user", content: "Reasoning: high" }] }, "medium"],
  [{ think: false }, "low"],
  [{ reasoning: { enabled: false } }, "low"],
  [{ thinking: { type: "disabled" } }, "low"],
  [{ chat_template_kwargs: { enable_thinking: false } }, "low"],
  [{ reasoning_effort: "disable" }, "low"],
  [{ reasoning_effort: "default", think: true }, "medium"],
  [{ reasoning_effort: "low", chat_template_kwargs: { reasoning_effort: "high" } }, "low"],
])("effort %# is read", async (body, effort) => {
  await chat(body);
  expect(lastPrompt().match(/Reasoning: (\w+)/)[1]).toBe(effort);
});

test.each([{ include_reasoning: false }, { reasoning: { exclude: true } }, { reasoning_format: "hidden" }])(
  "%o hides the reasoning",
  async (body) => {
    expect((await chat(body)).choices[0].message).toEqual({ role: "assistant", content: "{}", refusal: null });
  },
);

test("each spelling of the reasoning budget forces the answer", async () => {
  const script = ({ prompt }) => (prompt.length > 80 ? "Done.<|return|>" : thinks("word ".repeat(99)) + answers("So."));
  const { chat } = await serveScript(script);
  const budgets = [
    { reasoning: { max_tokens: 50 } },
    { thinking: { type: "enabled", budget_tokens: 50 } },
    { thinking_budget: 50 },
    { thinking_budget_tokens: 50 },
    { reasoning_budget_tokens: 50 },
  ];
  for (const body of budgets) expect((await chat(body)).usage.completion_tokens_details.reasoning_tokens).toBe(50);
});

test("each spelling of the token limit holds, and -1 is none", async () => {
  for (const field of ["max_output_tokens", "max_new_tokens", "n_predict"])
    expect((await chat({ [field]: 2 })).usage.completion_tokens).toBe(2);
  expect((await chat({ max_tokens: -1 })).choices[0].finish_reason).toBe("stop");
});

test("each spelling of a schema is shown and enforced", async () => {
  const schema = { type: "object", properties: { sku: { type: "string" } } };
  const spellings = [
    { response_format: { type: "json_object", schema } },
    { response_format: { type: "json_schema", schema } },
    { structured_outputs: { json: schema } },
    { guided_json: JSON.stringify(schema) },
    { json_schema: schema },
  ];
  for (const body of spellings) {
    await chat(body);
    expect([lastPrompt(), engine.generations.at(-1).guide]).toEqual([
      expect.stringContaining("sku"),
      expect.anything(),
    ]);
  }
});

test("the model goes on from a last message that is marked as unfinished", async () => {
  const { chat, lastPrompt } = await serveScript([" four.<|return|>"]);
  const begun = { role: "assistant", content: "It is" };
  const vllm = { messages: [HI, begun], continue_final_message: true, add_generation_prompt: false };
  for (const body of [vllm, { messages: [HI, { ...begun, prefix: true }] }]) {
    expect((await chat(body)).choices[0].message.content).toBe(" four.");
    expect(lastPrompt()).toMatch(/›Hi‹end›‹start›assistant‹channel›final‹message›It is$/);
  }
});

test("Groq's code_interpreter is python, and verbosity is an instruction", async () => {
  const { chat, lastPrompt } = await serveScript([runsPython("1+1"), answers("2")]);
  const { choices } = await chat({ tools: [{ type: "code_interpreter" }], verbosity: "low" });
  expect(choices[0].message.builtin_calls).toEqual([{ name: "python", input: "1+1", output: "2" }]);
  expect(lastPrompt()).toContain("# Instructions\n\nKeep your answer short.");
});

test("a field that is not served is accepted with a value that changes nothing", async () => {
  const neutral = {
    min_p: 0,
    repetition_penalty: 1,
    ignore_eos: false,
    stop_token_ids: [],
    echo: false,
    grammar: null,
  };
  expect((await chat(neutral)).choices[0].message.content).toBe("{}");
});

test.each([
  { min_p: 0.1 },
  { repetition_penalty: 1.1 },
  { ignore_eos: true },
  { min_tokens: 5 },
  { stop_token_ids: [13] },
  { truncate_prompt_tokens: 100 },
  { guided_choice: ["yes", "no"] },
  { documents: [{ text: "2+2" }] },
  { chat_template: "{{ messages }}" },
  { reasoning_format: "raw" },
  { add_generation_prompt: false },
  { continue_final_message: true },
])("%o is refused by name", async (body) => {
  await expect(chat(body)).rejects.toMatchObject({ status: 400, param: Object.keys(body)[0] });
});
