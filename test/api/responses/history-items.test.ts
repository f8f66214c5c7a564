/** Clients send their whole history with each request, so no item in it may be refused. */
import { Agent, OpenAIResponsesModel, Runner, tool, toolSearchTool } from "@openai/agents";
import { expect, test } from "vitest";
import { z } from "zod";
import { ADD, answers, calls, serveScript, thinks } from "../../support/scripted.ts";

const { ask, client, lastPrompt } = await serveScript([answers("ok")], { isShared: true });
const user = (...content) => ({ role: "user", content });
const hi = { role: "user", content: "Hi" };
const said = { role: "assistant", content: "So." };
const image = { type: "input_image", image_url: "data:image/png;base64,AAAA" };
const file = { type: "input_file", filename: "a.pdf", file_data: "AAAA" };
const call = { type: "function_call", call_id: "c", name: "add", arguments: "{}" };
const output = (...parts) => ({ type: "function_call_output", call_id: "c", output: parts });
const ELSEWHERE = [
  ...["computer_call", "computer_call_output", "file_search_call", "image_generation_call", "clock_call"],
  ...["program", "program_output", "multi_agent_call", "video_read_call", "context_compaction", "not_yet_invented"],
];

test.each([
  [[user({ type: "input_text", text: "See" }, image)], "See\n\n[An image was left out"],
  [[user({ type: "input_audio", audio_url: "data:," })], "[A recording was left out"],
  [[user(file)], "[A document was left out"],
  [[user({ type: "input_file", file_url: "https://a.example/a.pdf" })], "[A document was left out"],
  [[{ role: "developer", content: [image, file] }], "[An image was left out"],
  [[call, output({ type: "input_text", text: "3" }, image, file)], "3\n\n[An image was left out"],
  [[call, output({ type: "encrypted_content", encrypted_content: "gAAAA" })], '"encrypted_content" was left out'],
  [[output({ type: "input_text", text: "3" })], "[The result of an unknown call was left out"],
  [[{ type: "function_call_output", name: "date", output: "May" }], "functions.date to=assistant"],
  [[{ type: "agent_message", author: "/root", recipient: "/root/a", content: "Count." }], '"/root":\nCount.'],
  [[{ type: "current_time_reminder", id: "t", current_time: "noon" }], 'The time is now "noon".'],
  [[{ type: "compaction", encrypted_content: "gAAAAABo" }], '"compaction" was left out'],
  ...ELSEWHERE.map((type) => [[{ type, id: "x_1", call_id: "c" }], `"${type}" was left out`]),
])("the model reads an earlier item, or a note of it: %#", async (items, shown) => {
  await ask({ input: [hi, ...items, said, hi] });
  expect(lastPrompt()).toContain(shown);
});

test("what has no meaning here leaves the prompt as it was", async () => {
  await ask({ input: [hi, said, hi] });
  const plain = lastPrompt();
  const dropped = [
    { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "gAAAAAnotherProviders" },
    { type: "reasoning_deadline", id: "d", deadline: "2030-01-01T00:00:00Z", reason: "turn_start" },
    { type: "tool_search_call", execution: "server", call_id: null, arguments: {} },
    { type: "tool_search_output", execution: "server", call_id: null, tools: [] },
    { type: "ghost_snapshot" },
  ];
  await ask({ input: [hi, ...dropped, said, hi] });
  expect(lastPrompt()).toBe(plain);
});

test("a picture is refused only while it is what the user asks about", async () => {
  await expect(ask({ input: [user(image)] })).rejects.toMatchObject({ param: "input[0].content[0].type" });
  for (const input of [
    [user(image), hi],
    [hi, call, output(image)],
    [hi, call, output(), user(image)],
  ])
    expect((await ask({ input })).output_text).toBe("ok");
});

test("a conversation gives another server's item back as it came", async () => {
  const item = { type: "file_search_call", id: "fs_1", status: "completed", queries: ["otters"] };
  const { id } = await client.conversations.create({ items: [item] });
  expect((await client.conversations.items.list(id)).data).toEqual([item]);
});

test("additional_tools declares its tools, the latest of a name, and leaves out what is not served", async () => {
  const adding = (...tools) => ({ type: "additional_tools", role: "developer", tools });
  const input = [
    adding({ ...ADD, description: "Old." }, { type: "mcp", server_label: "unknown" }, { type: "computer" }),
    adding({ ...ADD, description: "New." }, { type: "namespace", name: "calc", tools: [ADD] }),
    hi,
  ];
  const { response } = await ask({ input }).withResponse();
  expect(lastPrompt().match(/Old\.|New\.|namespace \w+ \{/g)).toEqual([
    "namespace functions {",
    "New.",
    "namespace calc {",
  ]);
  expect(response.headers.get("x-omitted-tools")).toBe("mcp, computer");
  await ask({ input, tools: [{ ...ADD, description: "Own." }] });
  expect(lastPrompt().match(/New\.|Own\./g)).toEqual(["Own."]);
});

test.each(["server", "client"])(
  "the Agents SDK reaches a deferred tool, with the search on the %s",
  async (execution) => {
    const search = execution === "client" ? [calls("functions.tool_search", '{"paths":["add"]}')] : [];
    const outputs = [...search, calls("functions.add", '{"a":1,"b":2}'), answers("It is 3.")];
    const served = await serveScript(() => thinks("Hm.") + outputs.shift());
    const parameters = z.object({ a: z.number(), b: z.number() });
    const add = tool({
      name: "add",
      description: "Adds.",
      parameters,
      deferLoading: true,
      execute: ({ a, b }) => a + b,
    });
    const model = new OpenAIResponsesModel(served.client, "scripted");
    const agent = new Agent({ name: "Sums", model, tools: [add, toolSearchTool({ execution })] });
    expect((await new Runner({ tracingDisabled: true }).run(agent, "1 + 2?")).finalOutput).toBe("It is 3.");
    expect(served.lastPrompt()).toContain("functions.add to=assistant‹channel›commentary‹message›3‹end›");
    expect(served.lastPrompt().includes("You can now call: add.")).toBe(execution === "client");
  },
);

test("the latest configuration_update of each setting holds", async () => {
  const update = (fields) => ({ type: "configuration_update", ...fields });
  const input = [update({ reasoning: { effort: "high" } }), update({ text: { format: { type: "text" } } }), hi];
  const response = await ask({ input, reasoning: { effort: "low" }, text: { format: { type: "json_object" } } });
  expect([response.reasoning.effort, response.text.format.type, response.output_text]).toEqual(["high", "text", "ok"]);
  expect(lastPrompt()).toContain("Reasoning: high");
});

test("tools and settings that items added outlast two compactions", async () => {
  const settings = [
    { type: "additional_tools", role: "developer", tools: [ADD] },
    { type: "configuration_update", reasoning: { effort: "high" } },
    { role: "developer", content: "Be exact." },
  ];
  const compact = async (input) => (await client.responses.compact({ model: "scripted", input })).output;
  const input = await compact([...(await compact([...settings, hi, said])), hi, said]);
  await ask({ input: [...input, hi] });
  expect(lastPrompt()).toMatch(/Reasoning: high.*Be exact\..*type add/s);
});
