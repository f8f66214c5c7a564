import { createOpenAI } from "@ai-sdk/openai";
import { Agent, hostedMcpTool, OpenAIProvider, Runner } from "@openai/agents";
import { generateText, streamText } from "ai";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { finalResponse, streamResponse } from "../../../src/api/responses/responses.ts";
import { createRuntime, defineFunction } from "../../../src/index.ts";
import { FunctionsTool } from "../../../tools/functions.ts";
import { McpTool } from "../../../tools/mcp/mcp-tool.ts";
import { ids, spell } from "../../support/models/o200k.ts";
import { answers, calls, collect, serveScript, thinks } from "../../support/scripted.ts";
import { startHttpServer } from "../../support/servers/mcp-server.mjs";
import { slowTest } from "../../support/slow.ts";
import { commandsOn, entriesOf } from "../../support/store/ledger.ts";
import { PRICE } from "../../support/store/rounds.ts";

const BOOK = { type: "mcp", server_label: "book", require_approval: "never" };
const ADDS = calls("book.add", '{"a":2,"b":3}');
const NOTES = calls("book.note", '{"text":"otters"}');
const typesOf = ({ output }) => output.map(({ type }) => type);

/** The model makes `call`, unless it has just been given a result. */
async function withBook(call, options = {}) {
  const mcp = await startHttpServer({ isUnruly: options.isUnruly });
  onTestFinished(() => mcp.stop());
  const hasResult = ({ prompt }) =>
    /to=assistant‹channel›commentary‹message›[^‹]*‹end›‹start›assistant$/.test(spell(prompt));
  const served = await serveScript((generation) => (hasResult(generation) ? answers("Done.") : thinks("Hm.") + call), {
    tools: { book: new McpTool("book", { url: mcp.url }, { timeoutSeconds: 30 }) },
    mcpLabels: new Map([[mcp.url, "book"]]),
    prices: () => ({
      ...PRICE,
      tools: new Map([
        ["book", 7n],
        ["book.note", 1000n],
      ]),
    }),
    ...options,
  });
  return { ...served, mcp };
}

test("a server's tools are a namespace that the loop runs, streamed or not", async () => {
  const { ask, client, lastPrompt, services } = await withBook(ADDS);
  const response = await ask({ tools: [BOOK] });
  expect(response.output).toMatchObject([
    {
      type: "mcp_list_tools",
      server_label: "book",
      tools: [{ name: "add", annotations: { read_only: true } }, { name: "note" }],
    },
    { type: "reasoning" },
    {
      type: "mcp_call",
      server_label: "book",
      name: "add",
      arguments: '{"a":2,"b":3}',
      output: "5",
      status: "completed",
    },
    { type: "message" },
  ]);
  expect(lastPrompt()).toContain(
    "## book\n\n// Adds numbers and keeps notes.\nnamespace book {\n\n// Adds two numbers.\ntype add = (_: {",
  );
  expect(lastPrompt()).toContain("‹call›‹start›book.add to=assistant‹channel›commentary‹message›5‹end›");
  expect(await entriesOf(services)).toMatchObject([
    { tool: "book.add", tool_calls: 1, tool_rate_pico_usd: "7" },
    { tool: null },
  ]);

  const streamed = await client.responses.stream({ input: "Hi", tools: [BOOK] }).finalResponse();
  expect([typesOf(streamed), streamed.usage]).toEqual([typesOf(response), response.usage]);
  expect(typesOf(await ask({ tools: [BOOK], previous_response_id: response.id }))).not.toContain("mcp_list_tools");
});

test("a call waits for approval, is made once it has that, and is billed as round 0", async () => {
  const { ask, mcp, lastPrompt, services, dataDir } = await withBook(NOTES);
  const tools = [{ type: "mcp", server_label: "book" }];
  const asking = await ask({ tools });
  const request = asking.output.at(-1);
  expect([asking.status, request, mcp.log]).toMatchObject([
    "completed",
    { type: "mcp_approval_request", name: "note" },
    [],
  ]);

  const approval = { type: "mcp_approval_response", approval_request_id: request.id, approve: true };
  const done = await ask({ tools, previous_response_id: asking.id, input: [approval] });
  expect(done.output).toMatchObject([
    { type: "mcp_call", approval_request_id: request.id, output: "Noted: otters" },
    { type: "message" },
  ]);
  expect(lastPrompt()).toMatch(/Hm\..*\{"text":"otters"\}‹call›‹start›book\.note to=assistant.*Noted: otters/s);
  const appended = ids("<|start|>book.note to=assistant<|channel|>commentary<|message|>Noted: otters<|end|>").length;
  expect((await entriesOf(services)).slice(1)).toMatchObject([
    {
      run_id: done.id,
      round: 0,
      input_tokens: 0,
      output_tokens: 0,
      tool: "book.note",
      tool_calls: 1,
      cost_pico_usd: "1000",
    },
    { run_id: done.id, round: 1, tool_output_tokens: appended },
  ]);
  const told = BigInt(asking.usage.cost_pico_usd) + BigInt(done.usage.cost_pico_usd);
  expect(await commandsOn(dataDir).json("audit", "verify")).toMatchObject({
    ok: true,
    total: { runs: 2, cost_pico_usd: String(told) },
  });

  // Neither a follow-up nor the whole history sent again makes the call a second time.
  const next = { role: "user", content: "Thanks" };
  await ask({ tools, previous_response_id: done.id, input: [next] });
  await ask({ tools, input: [{ role: "user", content: "Hi" }, ...asking.output, approval, ...done.output, next] });
  expect(mcp.log).toEqual(["otters"]);
});

test("a call that is refused, or not answered, is not made, and the model is told", async () => {
  const { ask, mcp, lastPrompt } = await withBook(NOTES);
  const tools = [{ ...BOOK, require_approval: "always" }];
  const { id: previous_response_id, output } = await ask({ tools });
  const answer = { type: "mcp_approval_response", approval_request_id: output.at(-1).id };
  await ask({ tools, previous_response_id, input: [{ ...answer, approve: false, reason: "Too risky." }] });
  expect(lastPrompt()).toContain("The user did not approve this call. Too risky.");
  await ask({ tools, previous_response_id, input: "Never mind" });
  expect(lastPrompt()).toContain("The user did not approve this call.‹end›‹start›user");
  const approved = [{ ...answer, approve: true }];
  await expect(ask({ previous_response_id, input: approved })).rejects.toThrow(/book\.note, which is not among them/);
  await expect(ask({ tools, input: approved })).rejects.toMatchObject({ param: "input[0].approval_request_id" });
  expect(mcp.log).toEqual([]);
});

test.each([
  [{ require_approval: { never: { read_only: true } } }, ADDS, "mcp_call"],
  [{ require_approval: { never: { read_only: true } } }, NOTES, "mcp_approval_request"],
  [{ require_approval: { never: { tool_names: ["note"] } } }, NOTES, "mcp_call"],
  [{ require_approval: { always: { tool_names: ["note"] }, never: {} } }, ADDS, "mcp_approval_request"],
  [{ allowed_tools: ["add"] }, NOTES, "reasoning"],
  [{ allowed_tools: { read_only: true } }, ADDS, "mcp_call"],
])("%j decides what a call comes to: %#", async (settings, call, type) => {
  const { ask } = await withBook(call);
  const types = typesOf(await ask({ tools: [{ ...BOOK, ...settings }] })).filter((it) => it !== "message");
  expect(types.at(-1)).toBe(type);
});

test("a request picks among the operator's servers, and can give no address or secret of its own", async () => {
  const { ask, mcp } = await withBook(calls("mine.add", '{"a":1,"b":1}'));
  const other = await startHttpServer();
  onTestFinished(() => other.stop());
  expect((await ask({ tools: [{ ...BOOK, server_label: "mine", server_url: mcp.url }] })).output[2].output).toBe("2");
  await expect(ask({ tools: [{ ...BOOK, server_url: other.url }] })).rejects.toThrow(
    /not among the MCP servers.*name one of book/,
  );
  await expect(ask({ tools: [{ ...BOOK, server_label: "python" }] })).rejects.toMatchObject({ status: 400 });
  await expect(ask({ tools: [{ ...BOOK, server_label: "user", server_url: mcp.url }] })).rejects.toThrow(
    /cannot be called/,
  );
  await expect(ask({ tools: [{ ...BOOK, headers: { a: "b" } }] })).rejects.toMatchObject({ param: "tools[0].headers" });
  expect(other.requests).toEqual([]);
});

test("a server that is down is a 424, and one that fails a call is an error that the model reads", async () => {
  const { ask, lastPrompt } = await withBook(calls("book.throw", ""), { isUnruly: true });
  expect(await ask({ tools: [BOOK] })).toMatchObject({
    status: "completed",
    output: [{}, {}, { status: "failed", output: null, error: { message: expect.stringMatching(/disk is full/) } }, {}],
  });
  expect(lastPrompt()).toContain("disk is full");
  const down = await withBook(ADDS);
  await down.mcp.stop();
  await expect(down.ask({ tools: [BOOK] })).rejects.toMatchObject({ status: 424, code: "tool_unavailable" });
});

test("arguments that are no JSON object never reach the tool, and the model is asked again", async () => {
  const { ask, lastPrompt } = await withBook(calls("book.add", "2, 3"));
  const response = await ask({ tools: [BOOK] });
  expect([typesOf(response).includes("mcp_call"), response.round_details[0].repairs]).toEqual([
    false,
    ["invalid_arguments"],
  ]);
  expect(lastPrompt()).toContain("not a valid JSON object");
});

test("Chat Completions and Messages run them too, with the same counts, and take the calls back", async () => {
  const { ask, chat, anthropic, lastPrompt } = await withBook(ADDS);
  const { usage } = await ask({ tools: [BOOK] });
  const hi = { role: "user", content: "Hi" };
  const completion = await chat({ builtin_tools: ["book"] });
  const { message } = completion.choices[0];
  expect([message.builtin_calls, completion.usage.total_tokens]).toEqual([
    [{ name: "book.add", input: '{"a":2,"b":3}', output: "5" }],
    usage.total_tokens,
  ]);

  const body = {
    model: "scripted",
    max_tokens: 500,
    messages: [hi],
    tools: [{ type: "mcp_toolset", mcp_server_name: "book" }],
  };
  const reply = await anthropic.beta.messages.stream(body).finalMessage();
  expect(reply.content).toMatchObject([
    { type: "mcp_tool_use", server_name: "book", name: "add", input: { a: 2, b: 3 } },
    { type: "mcp_tool_result", tool_use_id: reply.content[0].id, is_error: false, content: [{ text: "5" }] },
    { type: "text", text: "Done." },
  ]);
  expect(reply.usage.input_tokens).toBe(usage.input_tokens);
  for (const followUp of [
    () => chat({ messages: [hi, message, hi] }),
    () => anthropic.messages.create({ ...body, messages: [hi, { role: "assistant", content: reply.content }, hi] }),
  ]) {
    await followUp();
    expect(lastPrompt()).toMatch(
      /to=book\.add .*\{"a":2,"b":3\}‹call›‹start›book\.add to=assistant‹channel›commentary‹message›5‹end›.*Done\./s,
    );
  }
});

test("the agents SDK takes a call through approval, and the AI SDK reads the items", async () => {
  const { client, mcp, server } = await withBook(NOTES);
  const tool = hostedMcpTool({
    serverLabel: "book",
    serverUrl: mcp.url,
    requireApproval: "always",
    onApproval: async () => ({ approve: true }),
  });
  const runner = new Runner({ modelProvider: new OpenAIProvider({ openAIClient: client }), tracingDisabled: true });
  const result = await runner.run(new Agent({ name: "a", model: "scripted", tools: [tool] }), "Hi");
  expect([result.finalOutput, mcp.log]).toEqual(["Done.", ["otters"]]);

  const openai = createOpenAI({ baseURL: `${server.url}/v1`, apiKey: "unused" });
  const options = {
    model: openai("scripted"),
    prompt: "Hi",
    tools: { mcp: openai.tools.mcp({ serverLabel: "book", serverUrl: mcp.url }) },
  };
  expect((await generateText(options)).text).toBe("Done.");
  expect(
    (await collect(streamText(options).fullStream)).filter(({ type }) => /error|tool-result/.test(type)),
  ).toMatchObject([{ type: "tool-result", output: { output: "Noted: otters" } }]);
});

test.each([
  ['{"a":2}', ({ a, b }) => ({ sum: a + b }), '{"sum":12}'],
  ['{"a":"2"}', () => "unreached", /do not fit.*expected number/s],
  ['{"a":2}', () => Promise.reject(new Error("No luck.")), "Error: No luck."],
  ['{"a":2}', () => new Promise(() => {}), /Timed out/],
])("a program's function is checked, run and read: %#", async (input, run, expected) => {
  const { services, lastPrompt } = await serveScript([calls("functions.sum", input), answers("ok")]);
  const parameters = z.object({ a: z.number(), b: z.number().default(10) });
  const functions = new FunctionsTool([defineFunction({ name: "sum", description: "Adds.", parameters, run })], 0.05);
  const { status, output } = await finalResponse(
    streamResponse(services.forKey(null), { input: "Hi" }, undefined, functions),
  );
  expect([status, output[0].type]).toEqual(["completed", "mcp_call"]);
  expect(output[0].output ?? output[0].error.message).toMatch(expected);
  expect(lastPrompt()).toContain(
    "namespace functions {\n\n// Adds.\ntype sum = (_: {\na: number,\nb?: number, // default: 10\n}) => any;",
  );
});

slowTest("the library offers a program's functions to a real model", async () => {
  const runtime = await createRuntime({ model: "demo", tools: [] });
  onTestFinished(() => runtime.close());
  const functions = [defineFunction({ name: "now", parameters: z.strictObject({}), run: () => "noon" })];
  const request = { input: "What is 1 + 1?", tool_choice: "required", max_output_tokens: 400, temperature: 0 };
  const { output } = await runtime.respond(request, { functions });
  expect(output.find(({ type }) => type === "mcp_call")).toMatchObject({ name: "now", output: "noon" });
});
