/** A scripted model researches a folder, with the real browser and the real python. */
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { streamText } from "ai";
import { afterAll, expect, test } from "vitest";
import { loadSettings } from "../../../src/settings/load.ts";
import { PythonTool } from "../../../tools/python/python-tool.ts";
import { ids } from "../../support/models/o200k.ts";
import { browses, folderBrowser } from "../../support/research.ts";
import {
  answers,
  CODE_EXECUTION,
  collect,
  PYTHON,
  remarks,
  runsPython,
  serveScript,
  thinks,
} from "../../support/scripted.ts";
import { slowTest } from "../../support/slow.ts";
import { commandsOn, entriesOf } from "../../support/store/ledger.ts";
import { PRICE } from "../../support/store/rounds.ts";

const python = new PythonTool((await loadSettings({}, process.env)).python);
afterAll(() => python.close());

const KELP = "folder://documents/notes/kelp.txt";
const FIRST_LINE = "Giant kelp grows up to 60 cm a day, in cold and clear water.";
const LINK = `([kelp.txt](${KELP}))`;
const ANSWER = `🌿 Up to 420 cm ${LINK}. Not on 【9†L1】.`;
const PLACE = { start_index: 15, end_index: 15 + LINK.length, url: KELP, title: "kelp.txt" };
const WEB_SEARCH = { type: "web_search" };
const MESSAGES_SEARCH = { type: "web_search_20250305", name: "web_search" };
const SCRIPT = [
  thinks("Look it up.") + browses("search", { query: "how fast does kelp grow" }),
  browses("open", { id: 0 }),
  browses("find", { pattern: "a day" }),
  runsPython("60 * 7"),
  answers("🌿 Up to 420 cm【1†L2-L2】. Not on 【9†L1】."),
];
const RECIPIENTS = ["browser.search", "browser.open", "browser.find", "python"];

const researching = (script = SCRIPT) =>
  serveScript(script, {
    tools: { browser: folderBrowser(), python: { open: () => python.open(), close: async () => {} } },
    prices: () => ({ ...PRICE, tools: new Map([["browser.search", 5000n]]) }),
    nowMs: () => performance.now(),
  });

test("it searches, opens, finds, calculates and cites, and the rounds add up", async () => {
  const { ask, services, dataDir, engine } = await researching();
  const { output, usage } = await ask({ tools: [WEB_SEARCH, PYTHON] });
  expect(output).toMatchObject([
    { type: "reasoning" },
    { type: "web_search_call", status: "completed", action: { type: "search", query: "how fast does kelp grow" } },
    { type: "web_search_call", action: { type: "open_page", url: KELP } },
    { type: "web_search_call", action: { type: "find_in_page", url: KELP, pattern: "a day" } },
    { type: "code_interpreter_call", outputs: [{ logs: "420" }] },
    { type: "message", content: [{ text: ANSWER, annotations: [{ type: "url_citation", ...PLACE }] }] },
  ]);
  expect(output[2].output).toContain(`L2: ${FIRST_LINE}`);

  const results = output.slice(1, 5).map((item) => item.output ?? item.outputs[0].logs);
  const appended = results.map(
    (text, at) =>
      ids(`<|start|>${RECIPIENTS[at]} to=assistant<|channel|>analysis<|message|>${text}<|end|><|start|>assistant`)
        .length,
  );
  const rounds = SCRIPT.map((written, at) => ({
    input_tokens: engine.generations[at].prompt.length,
    output_tokens: ids(written).length,
    tool_output_tokens: appended[at - 1] ?? 0,
    tool: RECIPIENTS[at] ?? null,
  }));
  for (const [at, { input_tokens, output_tokens }] of rounds.slice(0, -1).entries())
    expect(rounds[at + 1].input_tokens).toBe(input_tokens + output_tokens + appended[at]);
  const sum = (field) => rounds.reduce((total, round) => total + round[field], 0);
  const cost = BigInt(sum("input_tokens")) * PRICE.input + BigInt(sum("output_tokens")) * PRICE.output + 5000n;
  expect(usage).toMatchObject({
    rounds,
    input_tokens: sum("input_tokens"),
    output_tokens: sum("output_tokens"),
    cost_pico_usd: String(cost),
  });
  const entries = await entriesOf(services);
  expect(entries).toMatchObject(rounds);
  expect(entries.map(({ tool_ms }) => tool_ms !== null)).toEqual([true, true, true, true, false]);
  expect(await commandsOn(dataDir).json("audit", "verify")).toMatchObject({ ok: true });
});

test("a stream never shows a part of a marker, and ends in the same answer", async () => {
  const { client } = await researching();
  const stream = client.responses.stream({ input: "Hi", tools: [WEB_SEARCH, PYTHON] });
  const events = await collect(stream);
  const ofType = (name) => events.filter(({ type }) => type === `response.${name}`);
  const deltas = ofType("output_text.delta").map(({ delta }) => delta);
  expect(deltas.join("")).toBe(ANSWER);
  expect(ofType("output_text.annotation.added")).toMatchObject([{ annotation: PLACE }]);
  expect(ofType("web_search_call.completed")).toHaveLength(3);
  expect((await stream.finalResponse()).output.at(-1).content).toMatchObject([{ text: ANSWER, annotations: [PLACE] }]);
});

test("Chat Completions and Messages cite in their own ways, with the same counts", async () => {
  const { ask, client, anthropic } = await researching();
  const { usage } = await ask({ tools: [WEB_SEARCH, PYTHON] });
  const opening = { model: "scripted", messages: [{ role: "user", content: "Hi" }] };

  const body = { ...opening, builtin_tools: ["browser", "python"], stream_options: { include_usage: true } };
  const completion = await client.chat.completions.stream(body).finalChatCompletion();
  expect(completion).toMatchObject({
    choices: [{ message: { content: ANSWER, annotations: [{ url_citation: PLACE }] } }],
    usage: { total_tokens: usage.total_tokens },
  });

  const tools = [MESSAGES_SEARCH, CODE_EXECUTION];
  const reply = await anthropic.messages.stream({ ...opening, max_tokens: 1000, tools }).finalMessage();
  expect(reply.content).toMatchObject([
    { type: "server_tool_use", name: "web_search", input: { query: "how fast does kelp grow" } },
    { type: "web_search_tool_result", content: expect.arrayContaining([expect.objectContaining({ url: KELP })]) },
    { type: "server_tool_use", name: "web_fetch", input: { url: KELP } },
    { type: "web_fetch_tool_result", content: { url: KELP } },
    { type: "server_tool_use", name: "web_fetch", input: { url: KELP, pattern: "a day" } },
    { type: "web_fetch_tool_result" },
    { type: "server_tool_use", name: "code_execution" },
    { type: "code_execution_tool_result", content: { stdout: "420" } },
    { type: "text", text: "🌿 Up to 420 cm", citations: [{ url: KELP, cited_text: FIRST_LINE }] },
    { type: "text", text: ". Not on 【9†L1】." },
  ]);
  expect(reply.usage).toMatchObject({ input_tokens: usage.input_tokens, output_tokens: usage.output_tokens });
});

slowTest("the AI SDK finds the source through either API", async () => {
  const { server } = await researching(SCRIPT.toSpliced(3, 1));
  const at = { baseURL: `${server.url}/v1`, apiKey: "unused" };
  const [openai, anthropic] = [createOpenAI(at), createAnthropic(at)];
  for (const [model, tools] of [
    [openai("scripted"), { web_search: openai.tools.webSearch() }],
    [
      anthropic("scripted"),
      { web_search: anthropic.tools.webSearch_20250305(), web_fetch: anthropic.tools.webFetch_20250910() },
    ],
  ]) {
    const parts = await collect(streamText({ model, tools, prompt: "Hi", maxOutputTokens: 1000 }).fullStream);
    expect(parts.filter(({ type }) => /error/.test(type))).toEqual([]);
    expect(parts.filter(({ type }) => type === "source").map(({ url }) => url)).toContain(KELP);
  }
});

test("a page that was opened before a client's call can be cited after it, in each API", async () => {
  const script = [SCRIPT[0], SCRIPT[1], "<|channel|>commentary to=functions.ok<|message|>{}<|call|>"];
  const { ask, chat, message, lastPrompt } = await researching(script);
  const hi = { role: "user", content: "Hi" };
  const forResponses = { tools: [WEB_SEARCH, { type: "function", name: "ok" }] };
  const forChat = { web_search_options: {}, tools: [{ type: "function", function: { name: "ok" } }] };
  const forMessages = {
    tools: [MESSAGES_SEARCH, { name: "ok", input_schema: { type: "object" } }],
  };
  const [response, { choices }, { content }] = [
    await ask(forResponses),
    await chat(forChat),
    await message(forMessages),
  ];
  script.splice(0, 3, answers("Yes【1†L2】"));
  const result = { type: "function_call_output", call_id: response.output.at(-1).call_id, output: "ok" };
  const toolMessage = { role: "tool", tool_call_id: choices[0].message.tool_calls[0].id, content: "ok" };
  const toolResult = {
    role: "user",
    content: [{ type: "tool_result", tool_use_id: content.at(-1).id, content: "ok" }],
  };
  for (const followUp of [
    () => ask({ ...forResponses, previous_response_id: response.id, input: [result] }),
    () => chat({ ...forChat, messages: [hi, choices[0].message, toolMessage] }),
    () => message({ ...forMessages, messages: [hi, { role: "assistant", content }, toolResult] }),
  ]) {
    expect(JSON.stringify(await followUp())).toContain(`"url":"${KELP}"`);
    expect(lastPrompt()).toMatch(/\[0\] .*【0†.*\[1\] kelp\.txt.*L2: Giant kelp/s);
  }
});

test("a call that fails is an error for the model, takes no cursor, and the run goes on", async () => {
  const missing = browses("open", { id: "folder://documents/missing.md" });
  const script = [missing, browses("search", { words: "kelp" }), browses("open", { id: KELP }), answers("So【0†L2】")];
  const { ask } = await researching(script);
  const { status, output } = await ask({ tools: [WEB_SEARCH] });
  expect(status).toBe("completed");
  expect(output.map((item) => item.status)).toEqual(["failed", "failed", "completed", "completed"]);
  expect(output.at(-1).content[0].annotations).toMatchObject([{ url: KELP }]);
});

test("results that were scrolled come back as a call of open, and keep their links, in each API", async () => {
  const ok = "<|channel|>commentary to=functions.ok<|message|>{}<|call|>";
  const scrolls = browses("open", { loc: 1 });
  const script = [SCRIPT[0], scrolls, SCRIPT[1], SCRIPT[2], scrolls, ok];
  const { ask, chat, message, lastPrompt } = await researching(script);
  const hi = { role: "user", content: "Hi" };
  const forResponses = { tools: [WEB_SEARCH, { type: "function", name: "ok" }] };
  const forChat = { web_search_options: {}, tools: [{ type: "function", function: { name: "ok" } }] };
  const forMessages = { tools: [MESSAGES_SEARCH, { name: "ok", input_schema: { type: "object" } }] };
  const [{ output }, { choices }, { content }] = [
    await ask(forResponses),
    await chat(forChat),
    await message(forMessages),
  ];
  // Cursor 1 is the search's results, and cursor 4 those of the find. The document itself has no links.
  script.splice(0, 6, browses("open", { cursor: 1, id: 0 }), browses("open", { cursor: 4, id: 0 }), answers("Yes"));
  const result = { type: "function_call_output", call_id: output.at(-1).call_id, output: "ok" };
  const toolMessage = { role: "tool", tool_call_id: choices[0].message.tool_calls[0].id, content: "ok" };
  const toolResult = { role: "user", content: [{ type: "tool_result", tool_use_id: content.at(-1).id }] };
  for (const followUp of [
    () => ask({ ...forResponses, input: [hi, ...output, result] }),
    () => chat({ ...forChat, messages: [hi, choices[0].message, toolMessage] }),
    () => message({ ...forMessages, messages: [hi, { role: "assistant", content }, toolResult] }),
  ]) {
    await followUp();
    const authors = [...lastPrompt().matchAll(/‹start›browser\.(\w+) to=assistant/g)].map(([, name]) => name);
    expect(authors).toEqual(["search", "open", "open", "find", "open", "open", "open"]);
    expect(lastPrompt()).toMatch(/\[5\] kelp\.txt.*\[6\] kelp\.txt/s);
  }
});

test("a call that a limit keeps from being made is shown as it was asked, and the run can be taken up", async () => {
  const script = [remarks("I will look.") + SCRIPT[0]];
  const query = "how fast does kelp grow";
  const { ask, message, lastPrompt } = await serveScript(script, {
    tools: { browser: folderBrowser() },
    limits: { rounds: 1 },
  });
  expect((await ask({ tools: [WEB_SEARCH] })).output.at(-1)).toMatchObject({
    status: "incomplete",
    action: { type: "search", query },
  });

  const tools = [MESSAGES_SEARCH];
  const { content, stop_reason } = await message({ tools });
  expect([stop_reason, ...content]).toMatchObject([
    "pause_turn",
    { text: "I will look." },
    { type: "server_tool_use", input: { query } },
    { type: "web_search_tool_result", content: { error_code: "too_many_requests" } },
  ]);
  await message({
    tools,
    messages: [
      { role: "user", content: "Hi" },
      { role: "assistant", content },
    ],
  });
  expect(lastPrompt()).toMatch(/‹channel›commentary‹message›I will look\..*‹end›‹start›assistant$/s);

  script[0] = browses("open", { id: KELP });
  expect((await ask({ tools: [WEB_SEARCH] })).output).toMatchObject([{ action: { type: "open_page", url: KELP } }]);
  expect((await message({ tools })).content[0]).toMatchObject({ name: "web_fetch", input: { url: KELP } });
});

test("a search past max_uses is not made, counted or billed", async () => {
  const search = browses("search", { query: "kelp" });
  const { message, services, dataDir } = await researching([search, search, answers("So.")]);
  const { content, usage } = await message({
    tools: [{ type: "web_search_20250305", name: "web_search", max_uses: 1 }],
  });
  expect([content[3].content.error_code, usage.server_tool_use.web_search_requests]).toEqual(["max_uses_exceeded", 1]);
  expect(await entriesOf(services)).toMatchObject([
    { tool_calls: 1, tool_rate_pico_usd: "5000" },
    { tool_calls: 0, tool_rate_pico_usd: null, tool_ms: null },
    {},
  ]);
  expect(await commandsOn(dataDir).json("audit", "verify")).toMatchObject({ ok: true });
});
