/** A field that changes the result is honoured or refused. */
import { expect, test } from "vitest";
import { answers, CODE_EXECUTION, MESSAGES_ADD, serveScript } from "../../support/scripted.ts";

const unused = () => expect.unreachable();
const functions = ["draw", "erase"].map((name) => ({ name, parameters: { type: "object" } }));
const art = { list: async () => ({ functions }), open: unused, close: async () => {} };
const browser = { open: unused, close: async () => {} };
const { message, lastPrompt } = await serveScript([answers("ok")], { isShared: true, tools: { art, browser } });

const HI = { role: "user", content: "Hi" };
const system = (...content) => ({ role: "system", content });
const adds = (tool) => system({ type: "tool_addition", tool });
const removes = (tool) => system({ type: "tool_removal", tool });
const named = (name) => ({ type: "tool_reference", name });
const LATE = { name: "late", input_schema: { type: "object" }, defer_loading: true };

async function listDeclared(tools, ...later) {
  await message({ tools, messages: [HI, ...later] });
  return [...lastPrompt().matchAll(/^type (\w+) = /gm)].map(([, name]) => name);
}

test("a deferred tool is declared from the message that adds it until one that removes it", async () => {
  const tools = [MESSAGES_ADD, LATE];
  expect(await listDeclared(tools)).toEqual(["add"]);
  expect(await listDeclared(tools, adds(named("late")))).toEqual(["add", "late"]);
  expect(lastPrompt()).toMatch(/The tool late is now available\.‹end›‹start›assistant$/);
  expect(await listDeclared(tools, adds(named("late")), removes(named("late")), removes(named("add")))).toEqual([]);
});

test("a deferred tool is declared once a search has found it, or if only the server could have", async () => {
  const search = { role: "assistant", content: [{ type: "tool_use", id: "a", name: "add", input: {} }] };
  const content = [{ type: "tool_reference", tool_name: "late" }];
  const found = { role: "user", content: [{ type: "tool_result", tool_use_id: "a", content }] };
  expect(await listDeclared([MESSAGES_ADD, LATE], search, found)).toEqual(["add", "late"]);
  expect(await listDeclared([{ type: "tool_search_tool_bm25_20251119" }, LATE])).toEqual(["late"]);
});

test("a message can define a tool, or define it anew", async () => {
  const defines = (definition) => adds({ type: "tool_definition", definition });
  const changed = { ...MESSAGES_ADD, description: "Second edition." };
  expect(await listDeclared([MESSAGES_ADD], defines(LATE), defines(changed))).toEqual(["add", "late"]);
  expect(lastPrompt()).toContain("// Second edition.\ntype add");
});

test("an MCP server's functions can be pinned, deferred, added and removed", async () => {
  const toolset = { type: "mcp_toolset", mcp_server_name: "art" };
  const deferred = { ...toolset, default_config: { defer_loading: true } };
  const whole = { type: "mcp_toolset_reference", server_name: "art" };
  const draw = { type: "mcp_tool_reference", server_name: "art", name: "draw" };
  expect(await listDeclared([{ ...toolset, tools: [{ name: "erase" }] }])).toEqual(["erase"]);
  expect(await listDeclared([deferred], adds(draw))).toEqual(["draw"]);
  expect(await listDeclared([deferred], adds(whole), removes(draw))).toEqual(["erase"]);
  expect(await listDeclared([deferred], adds(draw), removes(whole))).toEqual([]);
});

const FETCH = { type: "web_fetch_20260318", name: "web_fetch" };

test.each([
  [{ tools: [{ ...MESSAGES_ADD, input_examples: [{ a: 1, b: 2 }] }] }, '// Example input: {"a":1,"b":2}\ntype add'],
  [{ tools: [{ ...MESSAGES_ADD, allowed_callers: ["direct", "code_execution_20250825"] }] }, "type add"],
  [{ tools: [{ type: "web_search_20250305", user_location: { city: "Oslo" } }] }, 'location is {"city":"Oslo"}'],
  [{ output_config: { task_budget: { type: "tokens", total: 9000, remaining: 700 } } }, "within 700 tokens"],
  [{ chat_template_kwargs: { reasoning_effort: "high" } }, "Reasoning: high"],
])("field %# reaches the prompt", async (body, expected) => {
  await message(body);
  expect(lastPrompt()).toContain(expected);
});

test.each([
  [{ tools: [{ ...MESSAGES_ADD, allowed_callers: ["code_execution_20250825"] }] }, "tools[0].allowed_callers"],
  [{ tools: [CODE_EXECUTION, { ...FETCH, allowed_callers: ["code_execution_20260120"] }] }, "tools[1].allowed_callers"],
  [{ tools: [{ ...FETCH, url_sources: { user_input: { type: "none" } } }] }, "tools[0].url_sources.user_input"],
  [{ tools: [{ ...FETCH, max_content_tokens: 100 }] }, "tools[0].max_content_tokens"],
  [{ resumption: { type: "enabled", token: "abc" } }, "resumption.token"],
  [{ billing_policy: { type: "billing_policy", bill_to: "user_profile" } }, "billing_policy.bill_to"],
  [{ inference_geo: "us" }, "inference_geo"],
  [{ min_p: 0.1 }, "min_p"],
  [{ messages: [] }, "messages"],
])("field %# is refused by name", async (body, param) => {
  await expect(message(body)).rejects.toMatchObject({ status: 400, error: { error: { param } } });
});

test("the model is told of the files in a container that the request names", async () => {
  const { client, message, lastPrompt } = await serveScript([answers("ok")]);
  const { id } = await client.containers.create({ name: "work" });
  await client.containers.files.create(id, { file: new File(["1,2"], "a.csv") });
  await message({ tools: [CODE_EXECUTION], container: id });
  expect(lastPrompt()).toContain('[Attached: "/mnt/data/a.csv", 3 bytes]');
  await client.containers.delete(id);
  await expect(message({ tools: [CODE_EXECUTION], container: id })).rejects.toMatchObject({ status: 404 });
});
