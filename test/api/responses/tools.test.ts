import { expect, test } from "vitest";
import { itemsOf } from "../../support/items.ts";
import { ADD, answers, calls, PYTHON, runsPython, serveScript } from "../../support/scripted.ts";

const namespace = (name) => ({
  type: "namespace",
  name,
  description: "Sums.",
  tools: [{ type: "function", name: "add" }],
});

test.each(["calc.add", "functions.calc.add", "functions.add", "add"])(
  "a call to %s comes back with its namespace and name",
  async (recipient) => {
    const { ask, lastPrompt } = await serveScript([calls(recipient, "{}")]);
    const tools = [namespace("calc")];
    const { output, round_details } = await ask({ tools });
    expect(output).toMatchObject([{ type: "function_call", namespace: "calc", name: "add" }]);
    expect(round_details[0].repairs).toEqual(recipient === "calc.add" ? [] : ["misnamed_tool"]);
    expect(lastPrompt()).toContain(
      "## calc\n\n// Sums.\nnamespace calc {\n\ntype add = () => any;\n\n} // namespace calc",
    );

    await ask({ tools, input: [...output, { type: "function_call_output", call_id: output[0].call_id, output: "3" }] });
    expect(lastPrompt()).toMatch(/assistant‹channel›commentary to=calc\.add .*‹start›calc\.add to=assistant/);
  },
);

test("a name that two namespaces share is not guessed", async () => {
  const { ask, lastPrompt } = await serveScript([calls("add", "{}"), calls("b.add", "{}")]);
  expect((await ask({ tools: [namespace("a"), namespace("b")] })).output).toMatchObject([{ namespace: "b" }]);
  expect(lastPrompt()).toContain("Call one of: a.add, b.add;");
});

test("a custom tool takes and gives text", async () => {
  const { client, ask, lastPrompt } = await serveScript([calls("functions.patch", "*** Begin\n+a")]);
  const tools = [{ type: "custom", name: "patch", description: "Edits." }];
  const response = await client.responses.stream({ input: "Hi", tools }).finalResponse();
  expect(itemsOf(response)).toEqual(["patch: *** Begin\n+a"]);
  await ask({
    tools,
    previous_response_id: response.id,
    input: [{ type: "custom_tool_call_output", call_id: response.output[0].call_id, output: "Done" }],
  });
  expect(lastPrompt()).toContain("// Edits.\ntype patch = (_: string) => any;");
  expect(lastPrompt()).toContain(
    "‹channel›commentary to=functions.patch‹message›*** Begin\n+a‹call›‹start›functions.patch to=assistant‹channel›commentary‹message›Done",
  );
});

test("a tool that cannot be served is left out beside others, and the client and the log are told", async () => {
  const { ask, logged } = await serveScript([answers("ok")]);
  const { data, response } = await ask({
    tools: [{ type: "web_search" }, ADD, { type: "odd\r\nx-evil: é" }],
  }).withResponse();
  expect(data.tools).toEqual([{ ...ADD, description: null, strict: false }]);
  expect(response.headers.get("x-omitted-tools")).toBe("web_search, odd__x-evil___");
  expect(logged[0].tools).toContain("web_search");
});

const words = (label) => `${label} ${"word ".repeat(200)}`;
const labelsIn = (prompt) => prompt.match(/\b[QAR]\d+\b/g);

test("truncation keeps the instructions and the first and last questions, and leaves room to answer", async () => {
  const { ask, client, lastPrompt } = await serveScript([answers("ok")], { contextTokens: 1000 });
  const input = [1, 2, 3].flatMap((n) => [
    { role: "user", content: words(`Q${n}`) },
    { role: "assistant", content: words(`A${n}`) },
  ]);
  const body = { instructions: "Rule.", input: [...input, { role: "user", content: "Q4" }], truncation: "auto" };
  await expect(ask({ ...body, truncation: "disabled" })).rejects.toMatchObject({ code: "context_length_exceeded" });
  const { usage, truncated } = await ask(body);
  const labels = labelsIn(lastPrompt());
  expect([labels[0], labels.at(-1), lastPrompt().includes("Rule.")]).toEqual(["Q1", "Q4", true]);
  expect(truncated).toEqual({ tool_results: 0, reasoning: 0, messages: 7 - labels.length });
  expect(usage.input_tokens).toBeLessThanOrEqual(750);
  expect((await client.responses.inputTokens.count(body)).input_tokens).toBe(usage.input_tokens);
  await expect(ask({ input: words("Q1").repeat(6), truncation: "auto" })).rejects.toMatchObject({
    code: "context_length_exceeded",
  });
});

test("in one long turn, truncation replaces old results by notes before it drops a call", async () => {
  const { ask, lastPrompt } = await serveScript([answers("ok")], { contextTokens: 1000 });
  const steps = [1, 2, 3, 4, 5].flatMap((n) => [
    { type: "function_call", call_id: `${n}`, name: "add", arguments: `A${n}` },
    { type: "function_call_output", call_id: `${n}`, output: words(`R${n}`) },
  ]);
  const { truncated } = await ask({ input: [{ role: "user", content: "Q1" }, ...steps], truncation: "auto" });
  expect(labelsIn(lastPrompt())).toEqual(["Q1", "A1", "A2", "A3", "A4", "R4", "A5", "R5"]);
  expect([lastPrompt().match(/This result is left out/g).length, truncated.tool_results]).toEqual([3, 3]);
});

test("a result that is larger than the context keeps its start and its end", async () => {
  const { ask, lastPrompt } = await serveScript([answers("ok")], { contextTokens: 1000 });
  const call = { type: "function_call", call_id: "1", name: "add", arguments: "A1" };
  const result = { type: "function_call_output", call_id: "1", output: `${words("R1").repeat(9)} R2` };
  await ask({ input: [{ role: "user", content: "Q1" }, call, result], truncation: "auto" });
  expect(lastPrompt()).toMatch(/Q1.*A1.*R1.*The middle is left out.*R2/s);
});

test("a follow-up tells python that was never run from python that printed nothing", async () => {
  const { ask, lastPrompt } = await serveScript([runsPython("x = 1")], { result: "" });
  const { id } = await ask({ tools: [PYTHON], max_tool_calls: 1 });
  await ask({ tools: [PYTHON], max_output_tokens: 1, previous_response_id: id });
  expect(lastPrompt().match(/(?<=python to=assistant‹channel›analysis‹message›)[^‹]*/g)).toEqual([
    "",
    "Error: this call has no result.",
  ]);
});
