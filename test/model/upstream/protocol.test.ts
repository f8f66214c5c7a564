import { setImmediate } from "node:timers/promises";
import { afterAll, describe, expect, test } from "vitest";
import { McpTool } from "../../../tools/mcp/mcp-tool.ts";
import { WAYS } from "../../support/apis.ts";
import { ADD, CHAT_ADD, collect, MESSAGES_ADD, PYTHON } from "../../support/scripted.ts";
import {
  addsArguments,
  callsFunction,
  DONE,
  delta,
  figures,
  finishes,
  KEY,
  reasons,
  reports,
  says,
  serveUpstream,
} from "../../support/servers/chat-upstream.ts";
import { sendJson } from "../../support/servers/loopback.ts";
import { startHttpServer } from "../../support/servers/mcp-server.mjs";

const mcp = await startHttpServer({});
afterAll(() => mcp.stop());
const SOURCE = { url: "https://example.org/otters", title: "Otters", excerpt: "They float." };
const browser = {
  canBeCited: true,
  open: () => ({
    call: async () => ({ output: "[0] Otters", failed: false, visit: { type: "search", query: "otters" } }),
    sourceOf: () => SOURCE,
    close: async () => {},
  }),
  close: async () => {},
};
const served = await serveUpstream({
  tools: { browser, book: new McpTool("book", { url: mcp.url }, { timeoutSeconds: 30 }) },
});
const { upstream, ask, chat, message, entries } = served;

const END = [finishes(), reports(10, 5), DONE];
const ANSWER = [says("Done."), ...END];
const calling = (...steps) => [...steps, finishes("tool_calls"), reports(10, 5), DONE];
const namesOffered = (request) => request.tools.map((tool) => tool.function.name);
const repairsOf = (reply) => reply.round_details.flatMap(({ repairs }) => repairs);

describe("a request", () => {
  test("has only the fields that say something, the upstream's name for the model, and the key", async () => {
    upstream.plays(ANSWER);
    await ask({ instructions: "Be brief." });
    expect(upstream.calls.at(-1)).toMatchObject({
      path: "/v1/chat/completions",
      headers: { authorization: `Bearer ${KEY}` },
    });
    expect(upstream.requests[0]).toEqual({
      ...{ model: "openai/scripted", stream: true, stream_options: { include_usage: true }, temperature: 1, top_p: 1 },
      messages: [
        { role: "system", content: "Be brief." },
        { role: "user", content: "Hi" },
      ],
    });
  });

  test("passes on sampling, effort, a schema and strict tools, and brings back log probabilities", async () => {
    const score = { token: "{}", logprob: -0.5, bytes: [123, 125] };
    const logprobs = { content: [{ ...score, top_logprobs: [score] }] };
    upstream.plays([{ choices: [{ delta: { content: "{}" }, logprobs }] }, ...END]);
    const same = {
      ...{ temperature: 0.5, top_k: 7, seed: 3, frequency_penalty: 1, logit_bias: { 5: -2 }, max_tokens: 50 },
      ...{ reasoning_effort: "high", logprobs: true, top_logprobs: 1 },
      response_format: { type: "json_schema", json_schema: { name: "sum", schema: ADD.parameters, strict: true } },
      tools: [{ type: "function", function: { ...CHAT_ADD.function, strict: true } }],
    };
    expect((await chat(same)).choices[0].logprobs).toMatchObject(logprobs);
    expect(upstream.requests[0]).toMatchObject({ ...same, parallel_tool_calls: false });
  });

  test("has the output that earlier rounds have left", async () => {
    upstream.plays(calling(callsFunction("python", '{"code":"1"}')), ANSWER);
    await ask({ tools: [PYTHON], max_output_tokens: 20 });
    expect(upstream.requests.map(({ max_tokens }) => max_tokens)).toEqual([20, 15]);
  });

  test("is refused by name for what Chat Completions cannot do", async () => {
    upstream.plays(ANSWER);
    const logit_bias = Object.fromEntries(Array.from({ length: 1025 }, (_, id) => [id, -1]));
    await expect(chat({ logit_bias })).rejects.toMatchObject({ status: 400, param: "logit_bias" });
    const messages = ["user", "assistant"].map((role) => ({ role, content: "Hi" }));
    await expect(message({ messages })).rejects.toThrow("answer that is begun");
    await expect(ask({ input: "word ".repeat(5000) })).rejects.toMatchObject({ code: "context_length_exceeded" });
    expect(upstream.requests).toEqual([]);
  });
});

describe("tools", () => {
  test.each(["reasoning", "reasoning_content"])("a call goes back with its result and its %s", async (field) => {
    upstream.plays(
      calling(delta({ [field]: "Hm." }), says("Wait."), callsFunction("python", '{"code":"1+1"}')),
      ANSWER,
    );
    const { id, output } = await ask({ tools: [PYTHON] });
    expect(output.map(({ type }) => type)).toEqual(["reasoning", "message", "code_interpreter_call", "message"]);
    const call = { id: "call00001", type: "function", function: { name: "python", arguments: '{"code":"1+1"}' } };
    const exchange = (thought) => [
      { role: "user", content: "Hi" },
      { role: "assistant", content: "Wait.", ...thought, tool_calls: [call] },
      { role: "tool", tool_call_id: "call00001", content: "2" },
    ];
    expect(upstream.requests[1].messages).toEqual(exchange({ [field]: "Hm." }));
    await ask({ previous_response_id: id, input: "More", tools: [PYTHON] });
    expect(upstream.requests[2].messages).toEqual([
      ...exchange({}),
      { role: "assistant", content: "Done." },
      { role: "user", content: "More" },
    ]);
  });

  test.each(WAYS)("the client's function is handed over ($api, streamed: $isStreamed)", async (way) => {
    upstream.plays(calling(says("\n"), callsFunction("add", '{"a":1,'), says("On it."), addsArguments('"b":2}')));
    expect(await way.ask(served)).toMatchObject({ said: "\nOn it.", calls: ['add {"a":1,"b":2}'], repairs: [] });
  });

  test("the browser is three functions, and its citations are resolved", async () => {
    upstream.plays(calling(callsFunction("browser_search", '{"query":"otters"}')), [says("Yes【0†L1】"), ...END]);
    const { output, usage } = await ask({ tools: [{ type: "web_search" }] });
    expect(namesOffered(upstream.requests[0])).toEqual(["browser_search", "browser_open", "browser_find"]);
    expect(upstream.requests[0].tools[0].function.description).toContain("Cite information");
    expect(usage.rounds[0].tool).toBe("browser.search");
    expect(output.at(-1).content[0].annotations).toMatchObject([{ url: SOURCE.url }]);
  });

  test("an MCP call is run, and one that needs approval waits for it", async () => {
    const note = callsFunction("book_note", '{"text":"otters"}');
    upstream.plays(calling(callsFunction("book_add", '{"a":2,"b":3}')), calling(note), ANSWER);
    const tools = [{ type: "mcp", server_label: "book", require_approval: { never: { tool_names: ["add"] } } }];
    const { id, output } = await ask({ tools });
    expect(upstream.requests[1].messages.at(-1)).toMatchObject({ role: "tool", content: "5" });
    const input = [{ type: "mcp_approval_response", approval_request_id: output.at(-1).id, approve: true }];
    const approved = await ask({ tools, previous_response_id: id, input });
    expect(approved.output_text).toBe("Done.");
    expect(upstream.requests[2].messages.at(-1)).toMatchObject({ role: "tool", tool_call_id: "call00002" });
    expect((await entries(approved.id)).map(({ round, source }) => `${round} ${source}`)).toEqual([
      "0 engine",
      "1 upstream",
    ]);
  });

  test("names that a provider would refuse, or that would collide, are changed and changed back", async () => {
    upstream.plays(calling(callsFunction("calc_add_2", '{"input":"1 2"}')));
    const calc = { type: "namespace", name: "calc", description: "Sums.", tools: [{ type: "custom", name: "add" }] };
    const { output } = await ask({ tools: [calc, { ...ADD, name: "calc_add" }] });
    expect(namesOffered(upstream.requests[0])).toEqual(["calc_add_2", "calc_add"]);
    expect(output).toMatchObject([{ type: "custom_tool_call", namespace: "calc", name: "add", input: "1 2" }]);
  });

  test("a forced tool is the only one of the first round", async () => {
    upstream.plays(calling(callsFunction("python", "print(1)")), ANSWER);
    await ask({ tools: [PYTHON, ADD], tool_choice: { type: "code_interpreter" } });
    expect(served.tool.calls.pop()).toBe("print(1)");
    expect(upstream.requests.map((it) => [namesOffered(it), it.tool_choice])).toEqual([
      [["python"], "required"],
      [["python", "add"], undefined],
    ]);
  });

  test("an upstream that answers twice when it had to call fails the run, which is still billed", async () => {
    upstream.plays(ANSWER);
    await expect(chat({ tools: [CHAT_ADD], tool_choice: "required" })).rejects.toThrow("tool_choice was not enforced");
    expect((await entries()).at(-1)).toMatchObject({ outcome: "failed", output_tokens: 5 });
  });

  test("a tool that is not allowed is not run, even if the upstream calls it", async () => {
    upstream.plays(calling(callsFunction("python", '{"code":"forbidden"}')), ANSWER);
    const tool_choice = { type: "allowed_tools", mode: "auto", tools: [{ type: "function", name: "add" }] };
    expect(repairsOf(await ask({ tools: [PYTHON, ADD], tool_choice }))).toEqual(["unknown_tool"]);
    expect(served.tool.calls).not.toContain("forbidden");
  });

  test.each([
    ["interleaved", [callsFunction("add", '{"a"'), callsFunction("add", "{}", 1), addsArguments(":1}")]],
    [
      "with no index",
      ['{"a":1}', "{}"].map((text) =>
        delta({ tool_calls: [{ id: text, function: { name: "add", arguments: text } }] }),
      ),
    ],
  ])("of two calls at once, %s, both are handed over", async (_, steps) => {
    upstream.plays(calling(...steps));
    const reply = await ask({ tools: [ADD] });
    expect([reply.output, repairsOf(reply)]).toMatchObject([[{ arguments: '{"a":1}' }, { arguments: "{}" }], []]);
  });

  test("a name with the rest of its header, and no arguments, is still a call", async () => {
    upstream.plays(calling(callsFunction("add<|channel|>commentary", "")));
    expect((await ask({ tools: [ADD] })).output).toMatchObject([{ name: "add", arguments: "{}" }]);
  });

  test("broken arguments go back to the model inside valid JSON", async () => {
    upstream.plays(calling(callsFunction("add", '{"a":1')), calling(callsFunction("add", '{"a":1}')));
    expect((await message({ tools: [MESSAGES_ADD] })).content).toMatchObject([{ input: { a: 1 } }]);
    const [, { tool_calls }, { content }] = upstream.requests[1].messages;
    expect(JSON.parse(tool_calls[0].function.arguments)).toEqual({ invalid_arguments: '{"a":1' });
    expect(content).toContain("not a valid JSON object");
  });

  test("a call that is cut short is not run", async () => {
    upstream.plays([callsFunction("python", '{"code":"cut"}'), finishes("length"), reports(10, 5), DONE]);
    expect((await ask({ tools: [PYTHON] })).incomplete_details).toEqual({ reason: "max_output_tokens" });
    expect(served.tool.calls).not.toContain("cut");
  });
});

describe("a stream", () => {
  test("is read through comments, data on several lines, CRLF, doubled reasoning and any cut", async () => {
    const thought = JSON.stringify(delta({ reasoning: "Hm.", reasoning_content: "Hm." }));
    const lines = JSON.stringify(says("né 🙂"), null, 1).replace(/^/gm, "data:");
    const wire = `: wait\n\nevent: ping\ndata: 1\n\ndata: ${thought}\r\n\r\n${lines}\n: between\n\n`;
    const byteByByte = async (response) => {
      response.writeHead(200, { "content-type": "text/event-stream" });
      for (const byte of Buffer.from(wire)) await setImmediate(response.write(Buffer.of(byte)));
    };
    upstream.plays([byteByByte, ...END]);
    expect((await chat()).choices[0].message).toMatchObject({ reasoning: "Hm.", content: "né 🙂" });
  });

  test("may give its content as parts, and say in its own word that the context is full", async () => {
    const thought = { type: "reasoning", summary: [{ type: "summary_text", text: "Hm." }] };
    upstream.plays([says([thought]), says([{ type: "text", text: "One" }]), finishes("model_length"), DONE]);
    expect((await chat()).choices).toMatchObject([
      { message: { reasoning: "Hm.", content: "One" }, finish_reason: "length" },
    ]);
  });

  test("leaves its connection for the next round", async () => {
    const ports = new Set();
    const note = (response) => ports.add(response.socket.remotePort);
    upstream.plays([note, ...calling(callsFunction("python", "1"))], [note, ...ANSWER]);
    await ask({ tools: [PYTHON] });
    expect([upstream.requests.length, ports.size]).toEqual([2, 1]);
  });

  const error = { message: `Out of memory for ${KEY}` };
  const named = (response) => response.write(`event: error\ndata: ${JSON.stringify(error)}\n\n`);
  test.each([
    ["an error", [{ error }, DONE], "Out of memory for [key]"],
    ["an event called error", [named], "Out of memory for [key]"],
    ["an error as its object", [{ object: "error", ...error }], "Out of memory for [key]"],
    ["an error in its choice", [{ choices: [{ error, finish_reason: "error" }] }], "Out of memory for [key]"],
    ["an abort", [finishes("abort"), DONE], "abort"],
    ["a want of resources", [finishes("insufficient_system_resource"), DONE], "insufficient_system_resource"],
    ["what is no JSON", ["{oops", ...END], "not Chat Completions"],
    ["nothing", [], "without a finish_reason"],
    ["a lost connection", [(response) => new Promise((done) => response.socket.end(done))], "broke off"],
  ])("that breaks off with %s fails once, and bills the text so far", async (_, steps, said) => {
    upstream.plays([says("One two"), ...steps]);
    const { type, response } = (await collect(await ask({ stream: true }))).at(-1);
    expect([type, response.error.message]).toEqual(["response.failed", expect.stringContaining(said)]);
    expect(await entries(response.id)).toMatchObject([{ outcome: "failed", source: "retokenized", output_tokens: 2 }]);
    expect(upstream.requests).toHaveLength(1);
    expect(served.logged.join()).not.toContain(KEY);
  });

  test("that fails with its usage is billed by that", async () => {
    upstream.plays([says("One"), { error: "No", usage: figures(10, 5) }]);
    await expect(collect(await message({ stream: true }))).rejects.toThrow("failed: No.");
    expect((await entries()).at(-1)).toMatchObject({ outcome: "failed", source: "upstream", output_tokens: 5 });
  });

  test("that fails before its first token is tried again, as a second round", async () => {
    upstream.plays([delta({ role: "assistant" }, { usage: figures(0, 0) }), { error }], ANSWER);
    expect(await entries((await ask()).id)).toMatchObject([
      { outcome: "failed", source: "unknown" },
      { outcome: "completed", input_tokens: 10 },
    ]);
    expect(upstream.requests).toHaveLength(2);
  });

  test("that is lost after its finish keeps its answer", async () => {
    upstream.plays([says("One"), finishes(), (response) => new Promise((done) => response.socket.end(done))]);
    expect(await ask()).toMatchObject({ status: "completed", usage: { rounds: [{ source: "retokenized" }] } });
  });

  test("with reasoning alone is followed by one request for the answer", async () => {
    upstream.plays([reasons("Hm."), ...END]);
    expect(repairsOf(await ask())).toEqual(["missing_answer"]);
    expect(upstream.requests[1].messages.at(-1)).toEqual({ role: "user", content: "Now give your answer." });
  });

  test("that a filter ends says so in each API's words", async () => {
    upstream.plays([says("One"), finishes("content_filter"), DONE]);
    const [response, completion, { stop_reason }] = [await ask(), await chat(), await message()];
    expect([response.incomplete_details.reason, completion.choices[0].finish_reason, stop_reason]).toEqual([
      ...["content_filter", "content_filter", "refusal"],
    ]);
  });
});

test.each([
  [400, "This model's maximum context length is 9 tokens", 400, "context_length_exceeded"],
  [401, `Bad key ${KEY}`, 500, "engine_key_refused"],
  [429, `Slow down, ${KEY}`, 429, "rate_limit_exceeded"],
])("an upstream's %i is an error, and no round", async (given, said, status, code) => {
  upstream.plays([(response) => sendJson(response, { error: { message: said } }, given)]);
  const before = (await entries()).length;
  const failures = await Promise.all([chat, message].map((through) => through().catch((error) => error)));
  expect(failures).toMatchObject([
    { status, code },
    { status, error: { error: { code } } },
  ]);
  expect(JSON.stringify([failures, served.logged])).not.toContain(KEY);
  expect(await entries()).toHaveLength(before);
});
