/** Providers that do not keep to the tidy form. */
import { describe, expect, test } from "vitest";
import { SealedNotes } from "../../../src/api/run/sealed-notes.ts";
import { CallMemory } from "../../../src/model/upstream/call-memory.ts";
import { WAYS } from "../../support/apis.ts";
import { ADD, CHAT_ADD, collect, MESSAGES_ADD, PYTHON } from "../../support/scripted.ts";
import {
  addsArguments,
  callsFunction,
  DONE,
  delta,
  finishes,
  reasons,
  reports,
  says,
  serveUpstream,
} from "../../support/servers/chat-upstream.ts";
import { sendJson } from "../../support/servers/loopback.ts";
import { slowTest } from "../../support/slow.ts";
import { as, keyFor } from "../../support/store/keys.ts";
import { commandsOn } from "../../support/store/ledger.ts";

const served = await serveUpstream();
const { upstream, ask, chat, message, entries, tool } = served;

const END = [finishes(), reports(10, 5), DONE];
const ANSWER = [says("Done."), ...END];
const calling = (...steps) => [...steps, finishes("tool_calls"), reports(10, 5), DONE];
const ADDS = calling(callsFunction("add", '{"a":1}'));
const repairsOf = (reply) => reply.round_details.map(({ repairs }) => repairs);
const lastMessages = () => upstream.requests.at(-1).messages;
const refuses = (status, body) => [(response) => sendJson(response, body, status)];

describe("output that the provider refuses", () => {
  const failed_generation = '{"name":"add","arguments":{"x":1}}';
  const error = { code: "tool_use_failed", message: "Missing property: a", failed_generation };

  test.each([
    ["as a 400", refuses(400, { error })],
    ["in the stream", [reasons("Hm."), { error: { ...error, status_code: 400 } }]],
    [
      "as an event",
      [reasons("Hm."), (response) => response.write(`event: error\ndata: ${JSON.stringify({ error })}\n\n`)],
    ],
    ["through a gateway", refuses(400, { error: { message: "No", metadata: { raw: JSON.stringify({ error }) } } })],
  ])("%s is billed, and goes back to the model as its call", async (_, refusal) => {
    upstream.plays(refusal, ADDS);
    const reply = await ask({ tools: [ADD] });
    expect(reply.output.filter(({ type }) => type === "function_call")).toMatchObject([{ arguments: '{"a":1}' }]);
    expect(lastMessages().slice(1)).toMatchObject([
      { tool_calls: [{ function: { name: "add", arguments: '{"x":1}' } }] },
      { role: "tool", content: "Error: your output was refused: Missing property: a. Try again." },
    ]);
    expect(await entries(reply.id)).toMatchObject([
      // `{"`, `x`, `":`, `1` and `}`, after `Hm` and `.` if they came.
      {
        outcome: "completed",
        source: "retokenized",
        repairs: ["rejected_output"],
        output_tokens: refusal.length > 1 ? 7 : 5,
      },
      { source: "upstream" },
    ]);
  });

  test.each([
    [
      "Groq's JSON",
      refuses(400, { error: { code: "json_validate_failed", message: "Bad JSON", failed_generation: "{" } }),
    ],
    ["Ollama's", refuses(500, { error: { message: "error parsing tool call: raw='ls', err=invalid character" } })],
    ["llama.cpp's", [{ error: { code: 500, message: "Failed to parse input at pos 12: <|start|>" } }]],
    ["vLLM's", [{ error: { code: 400, message: 'unexpected tokens remaining in message header: ["x"]' } }]],
    ["Gemini's", [finishes("function_call_filter: MALFORMED_FUNCTION_CALL"), DONE]],
  ])("%s, which has no call to read, is told in a message", async (_, refusal) => {
    upstream.plays(refusal, ANSWER);
    const reply = await ask();
    expect([reply.output_text, repairsOf(reply)]).toEqual(["Done.", [["rejected_output"], []]]);
    expect(lastMessages().at(-1)).toEqual({ role: "user", content: expect.stringContaining("was refused") });
  });

  test("ends in a forced answer, which is itself asked for again", async () => {
    upstream.plays(...Array(6).fill(refuses(400, { error })), ANSWER);
    expect(await ask({ tools: [ADD] })).toMatchObject({ output_text: "Done.", answer_forced: "repeated_mistake" });
    expect(upstream.requests.map(({ tools }) => tools?.length)).toEqual([1, 1, 1, 1, 1, undefined, undefined]);
  });

  test.each([
    ["is refused", [says("Maybe"), { error: { ...error, failed_generation: "" } }]],
    ["is let through", [says("Maybe"), ...END]],
  ])("an answer in place of a required call that %s is not shown, and the call stays required", async (_, first) => {
    upstream.plays(first, ADDS);
    expect((await ask({ tools: [ADD], tool_choice: "required" })).output).toMatchObject([{ name: "add" }]);
    expect(upstream.requests.map(({ tool_choice }) => tool_choice)).toEqual(["required", "required"]);
  });
});

describe("reasoning", () => {
  test.each(WAYS)("in the content is set apart ($api, streamed: $isStreamed)", async (way) => {
    upstream.plays([says("<reaso"), says("ning>Easy sum.</reas"), says("oning>Four."), ...END]);
    expect(await way.ask(served)).toMatchObject({ thought: "Easy sum.", said: "Four." });
  });

  test.each([
    { reasoning_text: "Hm." },
    { thinking: "Hm." },
    { content: "Hm.", channel: "analysis" },
    { content: [{ type: "thinking", thinking: [{ type: "text", text: "Hm." }] }] },
    { reasoning_details: [{ type: "reasoning.text", text: "Hm." }] },
    { reasoning: "Hm.", reasoning_details: [{ type: "reasoning.text", text: "Hm." }] },
  ])("is read from %j", async (fields) => {
    upstream.plays([delta(fields), ...ANSWER]);
    expect((await chat()).choices[0].message).toMatchObject({ reasoning: "Hm.", content: "Done." });
  });

  test("in Harmony that the provider has not parsed may lead to a call", async () => {
    upstream.plays([says('analysisAdd.assistantcommentary to=functions.add json{"a":1}'), ...END]);
    expect((await ask({ tools: [ADD] })).output).toMatchObject([{ type: "reasoning" }, { arguments: '{"a":1}' }]);
  });
});

const WHOLE = '{"a":{"a":1}}';
const piece = (fields) => delta({ tool_calls: [{ index: 0, function: fields }] });
test.each([
  [
    "in pieces, and again whole",
    [callsFunction("add", '{"a":{'), addsArguments('"a":1}}'), callsFunction("add", WHOLE)],
  ],
  ["whole, and again with other spacing", [callsFunction("add", WHOLE), addsArguments('{"a": {"a": 1}}')]],
  ["in part, and then whole", [callsFunction("add", '{"a":{"'), addsArguments(WHOLE)]],
  ["as all so far each time", ['{"a"', '{"a":{"a"', WHOLE].map((text) => callsFunction("add", text))],
  ["after an empty object", [callsFunction("add", "{}"), addsArguments('{"a":{'), addsArguments('"a":1}}')]],
  ["twice in one piece", [callsFunction("add", WHOLE + WHOLE)]],
  [
    "again under the next index",
    [0, 1].map((index) => delta({ tool_calls: [{ index, id: "x", function: { name: "add", arguments: WHOLE } }] })),
  ],
  [
    "in pieces that only look like a repeat",
    [callsFunction("add", '{"a":'), addsArguments('{"a":'), addsArguments("1}}")],
  ],
  ["after a name in pieces", [piece({ name: "a" }), piece({ name: "dd" }), piece({ arguments: WHOLE })]],
  ["as the old function_call", [delta({ function_call: { name: "add", arguments: WHOLE } })]],
])("arguments that come %s make one object", async (_, steps) => {
  upstream.plays(calling(...steps));
  const events = await collect(await ask({ tools: [ADD], stream: true }));
  expect(events.map((event) => event.delta ?? "").join("")).toBe(WHOLE);
  expect(events.at(-1).response.output).toMatchObject([{ name: "add", arguments: WHOLE }]);
});

describe("what a provider wants back with a call", () => {
  const extra_content = { google: { thought_signature: "c2lnbmVk" } };
  const signed = (name, text, index = 0) =>
    delta({ tool_calls: [{ index, id: "theirs", function: { name, arguments: text }, extra_content }] });

  test("goes back in the run's next round, and signed reasoning too", async () => {
    const block = (fields) => delta({ reasoning_details: [{ type: "reasoning.text", index: 0, ...fields }] });
    const steps = [
      block({ text: "H" }),
      block({ text: "m." }),
      block({ signature: "s" }),
      signed("python", '{"code":"1"}'),
    ];
    upstream.plays(calling(...steps), ANSWER);
    await ask({ input: "Sign it", tools: [PYTHON] });
    expect(lastMessages().slice(1)).toMatchObject([
      { reasoning_details: [{ text: "Hm.", signature: "s" }], tool_calls: [{ id: "theirs", extra_content }] },
      { tool_call_id: "theirs" },
    ]);
  });

  test("goes back from a client that knows nothing of it, with calls made at once in one message", async () => {
    upstream.plays(calling(signed("add", '{"a": 1}'), callsFunction("add", '{"a": 2}', 1)), ANSWER);
    const asked = { role: "user", content: "Add twice" };
    const { content } = await message({ messages: [asked], tools: [MESSAGES_ADD] });
    const results = content.map(({ id, input }) => ({
      type: "tool_result",
      tool_use_id: id,
      content: `is ${input.a}`,
    }));
    const rest = [
      { role: "assistant", content },
      { role: "user", content: results },
    ];
    await message({ messages: [asked, ...rest], tools: [MESSAGES_ADD] });
    expect(lastMessages().slice(1)).toMatchObject([
      { tool_calls: [{ id: "theirs", extra_content }, { id: "call00002" }] },
      { tool_call_id: "theirs", content: "is 1" },
      { tool_call_id: "call00002", content: "is 2" },
    ]);
    await message({ messages: [{ role: "user", content: "Another question" }, ...rest], tools: [MESSAGES_ADD] });
    expect(JSON.stringify(lastMessages())).not.toContain("extra_content");
  });

  test("is kept for a key that has no room left", async () => {
    const { upstream, services, client } = await serveUpstream();
    const full = as(await keyFor(services, "full", { storage_mb: 0.0001 }));
    upstream.plays(ANSWER, calling(signed("add", '{"a":1}')), ANSWER);
    await client.responses.create({ input: "Fill the quota" }, full);
    await expect(client.responses.create({ input: "More" }, full)).rejects.toMatchObject({ status: 429 });

    const ask = (input) => client.responses.create({ input, tools: [ADD], store: false }, full);
    const asked = { role: "user", content: "Add" };
    const [call] = (await ask([asked])).output;
    await ask([asked, call, { type: "function_call_output", call_id: call.call_id, output: "1" }]);
    expect(upstream.requests.at(-1).messages.at(-2).tool_calls).toMatchObject([{ id: "theirs", extra_content }]);
  });

  test("is kept for each time that the same call is made, until a plain call replaces it", async () => {
    const store = new SealedNotes(served.services.forKey(null), "call", 1000);
    const call = { kind: "call", callee: { kind: "function", name: "add" }, text: "{}" };
    const history = (...turns) => ({ turns: [{ kind: "user", text: "Hi" }, ...turns], clientTurns: 1 });
    const made = (id, callFields) => [{ id, position: 0, callFields, messageFields: {} }];
    const recall = async () => (await new CallMemory(store).recall(history(call, call))).map((it) => it.callFields);
    await new CallMemory(store).remember(history(call), made("first", { signature: 1 }));
    await new CallMemory(store).remember(history(call, call), made("second", { signature: 2 }));
    expect(await recall()).toEqual([{ signature: 1 }, { signature: 2 }]);
    await new CallMemory(store).remember(history(call), made("third", {}));
    expect(await recall()).toEqual([{}, { signature: 2 }]);
  });
});

describe("a custom tool's grammar", () => {
  const definition = 'start: "*** Begin\\n" line+ "*** End"\nline: "+" /[a-zé ]+/ "\\n"';
  const tools = [{ type: "custom", name: "patch", format: { type: "grammar", syntax: "lark", definition } }];
  const patches = (input) => calling(callsFunction("patch", JSON.stringify({ input })));

  slowTest("is shown to the model, and only input that matches it reaches the client", async () => {
    const good = "*** Begin\n+café\n*** End";
    upstream.plays(patches("*** Begin\n-old\n*** End"), patches("*** Begin\n+new\n"), patches(good));
    const reply = await ask({ tools });
    expect(upstream.requests[0].tools[0].function.description).toContain(definition);
    expect([reply.output, repairsOf(reply)]).toMatchObject([
      [{ type: "custom_tool_call", input: good }],
      [["invalid_arguments"], ["invalid_arguments"], []],
    ]);
    expect(lastMessages().filter(({ role }) => role === "tool")).toMatchObject([
      { content: expect.stringContaining('line 2 cannot go on with "-old') },
      { content: expect.stringContaining("it ends too soon") },
    ]);
  });

  slowTest("that cannot be read is refused before anything is sent", async () => {
    upstream.plays(ANSWER);
    const broken = [{ ...tools[0], format: { ...tools[0].format, definition: "start: missing" } }];
    await expect(ask({ tools: broken })).rejects.toMatchObject({ status: 400, param: "tools[0].format" });
    expect(upstream.requests).toEqual([]);
  });
});

describe("several calls at once", () => {
  const runs = (code, index) => callsFunction("python", JSON.stringify({ code }), index);
  const adds = (a, index) => callsFunction("add", JSON.stringify({ a }), index);

  test.each(WAYS)("are made or handed over, in any mix ($api, streamed: $isStreamed)", async (way) => {
    tool.calls.length = 0;
    upstream.plays(calling(runs("x", 0), adds(1, 1), runs("y", 2), adds(2, 3)));
    expect(await way.ask(served)).toMatchObject({
      ...{ calls: ['add {"a":1}', 'add {"a":2}'], repairs: [] },
      counts: { input: 10, output: 5, context: 15 },
    });
    expect([tool.calls, upstream.requests.length]).toEqual([["x", "y"], 1]);
  });

  test("on the server each get an entry and a reply, also an invalid one, and the ledger verifies", async () => {
    upstream.plays(calling(runs("x", 0), callsFunction("nothing", "{}", 1), runs("y", 2)), ANSWER);
    const { id, output, usage } = await ask({ tools: [PYTHON] });
    expect(output).toMatchObject([
      { code: "x", status: "completed" },
      { code: "y", status: "completed" },
      { type: "message" },
    ]);
    expect(lastMessages().slice(1)).toMatchObject([
      { tool_calls: ["python", "nothing", "python"].map((name) => ({ function: { name } })) },
      ...["2", expect.stringContaining("names no tool"), "2"].map((content) => ({ role: "tool", content })),
    ]);
    expect(usage).toMatchObject({ input_tokens: 20, output_tokens: 10 });
    expect(await entries(id)).toMatchObject([
      { input_tokens: 10, tool: "python", tool_calls: 1 },
      { input_tokens: 0, output_tokens: 0, tool: "python", tool_calls: 1 },
      { input_tokens: 10, tool_calls: 0 },
    ]);
    expect(await commandsOn(served.dataDir).json("audit", "verify")).toMatchObject({ ok: true });
  });

  test("of both kinds go back as they were made, once the client has answered", async () => {
    upstream.plays(calling(runs("x", 0), adds(1, 1)), ANSWER);
    const tools = [PYTHON, ADD];
    const { id, output } = await ask({ input: "Do both", tools });
    const input = [{ type: "function_call_output", call_id: output[0].call_id, output: "one" }];
    await ask({ previous_response_id: id, input, tools });
    expect(lastMessages().slice(1)).toMatchObject([
      { tool_calls: [{ function: { name: "python" } }, { function: { name: "add" } }] },
      { role: "tool", content: "2" },
      { role: "tool", content: "one" },
    ]);
  });

  test("stop at the limit on calls", async () => {
    tool.calls.length = 0;
    upstream.plays(calling(runs("x", 0), runs("y", 1)), ANSWER);
    expect(await ask({ tools: [PYTHON], max_tool_calls: 1 })).toMatchObject({ answer_forced: "max_tool_calls" });
    expect([tool.calls, lastMessages().at(-1).content]).toEqual([["x"], expect.stringContaining("was not made")]);
  });

  test("reach a client that takes only one as the first", async () => {
    upstream.plays(calling(adds(1, 0), adds(2, 1)));
    const completion = await chat({ tools: [CHAT_ADD], parallel_tool_calls: false });
    const { content } = await message({
      tools: [MESSAGES_ADD],
      tool_choice: { type: "auto", disable_parallel_tool_use: true },
    });
    expect([completion.choices[0].message.tool_calls.length, content.length]).toEqual([1, 1]);
    expect(repairsOf(completion)).toEqual([["extra_call"]]);
  });
});

test.each([
  [{ prompt_tokens: 30, completion_tokens: 100, total_tokens: 730 }, {}],
  [{ prompt_tokens: 30, total_tokens: 730 }, {}],
  [
    {
      input_tokens: 30,
      output_tokens: 700,
      input_tokens_details: { cached_tokens: 8 },
      output_tokens_details: { reasoning_tokens: 600 },
    },
    { cached_tokens: 8, reasoning_tokens: 600 },
  ],
])("the usage %j is 30 tokens in and 700 out", async (usage, details) => {
  upstream.plays([says("Done."), finishes(), { choices: [], usage }, DONE]);
  expect((await ask()).usage.rounds).toMatchObject([
    { source: "upstream", input_tokens: 30, output_tokens: 700, ...details },
  ]);
});

describe("a count far below the prompt", () => {
  const LONG = "word ".repeat(3000);

  test("is context_length_exceeded, with the remedy and an entry, and no call is made", async () => {
    tool.calls.length = 0;
    upstream.plays([callsFunction("python", '{"code":"x"}'), finishes("tool_calls"), reports(43, 5), DONE]);
    await expect(ask({ input: LONG, tools: [PYTHON] })).rejects.toMatchObject({
      ...{ status: 400, code: "context_length_exceeded" },
      message: expect.stringMatching(/only 43 tokens.*OLLAMA_CONTEXT_LENGTH/),
    });
    expect((await entries()).at(-1)).toMatchObject({ outcome: "failed", input_tokens: 43, output_tokens: 5 });
    expect(tool.calls).toEqual([]);
  });

  test("is no error if the rest was cached, or was reasoning that the provider leaves out", async () => {
    upstream.plays([says("Done."), finishes(), reports(43, 5, 3000), DONE]);
    expect((await ask({ input: LONG })).output_text).toBe("Done.");
    const thought = Array.from({ length: 1000 }, (_, at) => at).join(" ");
    upstream.plays(calling(reasons(thought), callsFunction("python", '{"code":"x"}')), ANSWER);
    expect((await ask({ tools: [PYTHON] })).output_text).toBe("Done.");
  });
});
