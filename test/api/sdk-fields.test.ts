/** Fields as the official SDKs' types and their comments describe them. */
import { expect, test } from "vitest";
import { convert } from "../../tools/browser/reader/convert.ts";
import { BrowserSession } from "../../tools/browser/session.ts";
import { answers, calls, serveScript } from "../support/scripted.ts";
import { PRICE } from "../support/store/rounds.ts";

const hi = { role: "user", content: "Hi" };

test("web_fetch's max_uses bounds the pages that are read and billed, and not the searches", async () => {
  const asked = [];
  const library = {
    search: async (query) => asked.push(query) && { hits: [] },
    load: async (url) => asked.push(url) && convert({ url, contentType: "text/plain", bytes: Buffer.from("A page") }),
  };
  const browser = { open: (options) => new BrowserSession(library, async () => 0, options), close: async () => {} };
  const open = calls("browser.open", '{"id":"https://a.example/"}');
  const script = [open, open, calls("browser.search", '{"query":"q"}'), answers("So.")];
  const { message } = await serveScript(script, { tools: { browser } });
  const { content, usage } = await message({ tools: [{ type: "web_fetch_20250910", name: "web_fetch", max_uses: 1 }] });
  expect([content[3].content.error_code, asked]).toEqual(["max_uses_exceeded", ["https://a.example/", "q"]]);
  expect(usage.server_tool_use).toEqual({ web_fetch_requests: 1, web_search_requests: 1 });
});

test("a message with no container or refusal has null for each, streamed and not", async () => {
  const { message, anthropic } = await serveScript([answers("ok")]);
  const streamed = await anthropic.messages
    .stream({ model: "scripted", max_tokens: 99, messages: [hi] })
    .finalMessage();
  expect([await message(), streamed]).toMatchObject(Array(2).fill({ container: null, stop_details: null }));
});

test("the model reads an MCP error that has only its content", async () => {
  const { ask, lastPrompt } = await serveScript([answers("ok")]);
  const error = { type: "mcp_tool_execution_error", content: [{ type: "text", text: "No such note" }] };
  await ask({ input: [hi, { type: "mcp_call", id: "a", server_label: "book", name: "note", arguments: "{}", error }] });
  expect(lastPrompt()).toContain("‹message›No such note‹end›");
});

test("costs that are grouped by source are unlabeled", async () => {
  const { ask, server } = await serveScript([answers("ok")], { prices: () => PRICE });
  const { created_at } = await ask();
  const query = `start_time=${created_at}&group_by[]=api_source`;
  const { data } = await (await fetch(`${server.url}/v1/organization/costs?${query}`)).json();
  expect(data[0].results).toMatchObject([{ api_source: "unlabeled", completion_window: null }]);
});

test("a field of an earlier call that only adds detail is ignored if it has another shape", async () => {
  const { ask, message, chat } = await serveScript([answers("ok")]);
  const action = { type: "search", query: "q", sources: ["https://a.example/"] };
  const call = { type: "web_search_call", status: "completed", action, output: "Found" };
  expect((await ask({ input: [hi, call] })).output_text).toBe("ok");
  const search = { name: "browser.search", input: '{"query":"q"}', output: "Found", urls: "https://a.example/" };
  const { choices } = await chat({
    messages: [hi, { role: "assistant", content: "So.", builtin_calls: [search] }, hi],
  });
  expect(choices[0].message.content).toBe("ok");
  const use = { role: "assistant", content: [{ type: "tool_use", id: "a", name: "add", input: {} }] };
  const result = { role: "user", content: [{ type: "tool_result", tool_use_id: "a", content: "1", status: 200 }] };
  expect((await message({ messages: [hi, use, result] })).content).toMatchObject([{ text: "ok" }]);
});

test("a stored search goes on, whatever its sources hold", async () => {
  const { ask, services } = await serveScript([answers("ok")]);
  const searches = ["a.example", [null]].map((sources, at) => {
    return { type: "web_search_call", id: `ws_${at}`, status: "completed", action: { type: "search", sources } };
  });
  await services.forKey(null).conversations.create({ id: "conv_a", createdMs: 0, metadata: {} }, searches);
  expect((await ask({ conversation: "conv_a" })).output_text).toBe("ok");
});

test("a search result is read wherever it stands beside its call, and whatever its url holds", async () => {
  const { message } = await serveScript([answers("ok")]);
  const use = { type: "server_tool_use", id: "s", name: "web_search", input: { query: "q" } };
  const result = { type: "web_search_tool_result", tool_use_id: "s", content: [{ url: 7 }] };
  const send = (...content) => message({ messages: [hi, { role: "assistant", content }, hi] });
  expect((await send(result, use)).content).toMatchObject([{ text: "ok" }]);
  await expect(send(result)).rejects.toThrow("no server_tool_use has that id");
});
