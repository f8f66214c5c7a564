import { expect, test } from "vitest";
import { spell } from "../support/models/o200k.ts";
import {
  answers,
  CODE_EXECUTION,
  calls,
  collect,
  MESSAGES_ADD,
  runsPython,
  serveScript,
  thinks,
} from "../support/scripted.ts";

const USER = { role: "user", content: "Hi" };
const ADAPTIVE = { type: "adaptive" };
const afterUser = (prompt) => prompt.split("Hi‹end›")[1];

test("events come in Anthropic's order, and the stream helper builds the unstreamed message", async () => {
  const code = 'print("a\\b")\n';
  const { message, anthropic } = await serveScript([thinks("Hm") + runsPython(code), answers("Two")]);
  const body = { model: "scripted", max_tokens: 99, messages: [USER], thinking: ADAPTIVE, tools: [CODE_EXECUTION] };
  const stream = anthropic.messages.stream(body);
  const types = (await collect(stream)).map(({ type }) => type.replace("content_block_", "")).join(" ");
  expect(types).toMatch(/^message_start (start (delta )*stop ){4}message_delta message_stop$/);
  for (const { content, stop_reason } of [await stream.finalMessage(), await message(body)]) {
    expect([stop_reason, content]).toMatchObject([
      "end_turn",
      [
        { type: "thinking", thinking: "Hm", signature: expect.stringMatching(/./) },
        { type: "server_tool_use", name: "code_execution", input: { code } },
        { type: "code_execution_tool_result", tool_use_id: content[1].id, content: { stdout: "2", return_code: 0 } },
        { type: "text", text: "Two" },
      ],
    ]);
  }
});

test("input leaves out the cached tokens; the start has round 1, and the delta the run", async () => {
  const script = [
    { output: runsPython("1+1"), cached: 64 },
    { output: answers("2"), cached: 100 },
  ];
  const { message, engine } = await serveScript(script);
  const events = await collect(await message({ tools: [CODE_EXECUTION], stream: true }));
  const [first, second] = engine.generations.map(({ prompt }) => prompt.length);
  expect(events[0].message.usage).toMatchObject({ input_tokens: first - 64, cache_read_input_tokens: 64 });
  expect(events.at(-2).usage).toMatchObject({
    input_tokens: first + second - 64,
    cache_read_input_tokens: 64,
    cache_creation_input_tokens: 0,
    output_tokens: 15,
    iterations: [
      { type: "message", input_tokens: first - 64, cache_read_input_tokens: 64, output_tokens: 10, tool: "python" },
      { type: "message", input_tokens: second, cache_read_input_tokens: 0, cached_tokens: 100, output_tokens: 5 },
    ],
  });
});

test.each([
  [ADAPTIVE, "Add."],
  [{ ...ADAPTIVE, display: "omitted" }, ""],
])("thinking as %j comes back to the model after a tool's result", async (thinking, shown) => {
  const { message, lastPrompt } = await serveScript([thinks("Add.") + calls("functions.add", '{"a":1}')]);
  const { content, stop_reason } = await message({ thinking, tools: [MESSAGES_ADD] });
  expect([stop_reason, content]).toMatchObject([
    "tool_use",
    [{ thinking: shown }, { type: "tool_use", name: "add", input: { a: 1 } }],
  ]);
  const result = {
    type: "tool_result",
    tool_use_id: content[1].id,
    content: [{ type: "text", text: "no b" }],
    is_error: true,
  };
  await message({
    thinking,
    tools: [MESSAGES_ADD],
    messages: [USER, { role: "assistant", content }, { role: "user", content: [result] }],
  });
  expect(afterUser(lastPrompt())).toBe(
    "‹start›assistant‹channel›analysis‹message›Add.‹end›" +
      '‹start›assistant‹channel›commentary to=functions.add ‹constrain›json‹message›{"a":1}‹call›' +
      "‹start›functions.add to=assistant‹channel›commentary‹message›Error: no b‹end›‹start›assistant",
  );
});

test("without thinking, the answer is the first block, and the reasoning is still counted", async () => {
  const { message } = await serveScript([thinks("Hm") + answers("ok")]);
  expect(await message({})).toMatchObject({
    content: [{ type: "text", text: "ok" }],
    usage: { output_tokens_details: { thinking_tokens: 1 } },
  });
});

test.each([
  [{}, "medium"],
  [{ thinking: { type: "disabled" } }, "low"],
  [{ thinking: { type: "enabled", budget_tokens: 1024 } }, "low"],
  [{ thinking: { type: "enabled", budget_tokens: 20_000 } }, "high"],
  [{ thinking: ADAPTIVE, output_config: { effort: "max" } }, "high"],
])("%j is the effort %s", async (body, effort) => {
  const { message, lastPrompt } = await serveScript([answers("ok")]);
  await message(body);
  expect(lastPrompt()).toContain(`Reasoning: ${effort}`);
});

test.each(['{"a":1}]', '{"a":1', "[1]"])(
  "the arguments %s are never sent: the model is told, and tries again",
  async (input) => {
    const { message, lastPrompt } = await serveScript([
      calls("functions.add", input),
      calls("functions.add", '{"a":2}'),
    ]);
    const reply = await message({ tools: [MESSAGES_ADD] });
    expect(reply).toMatchObject({
      content: [{ input: { a: 2 } }],
      round_details: [{ repairs: ["invalid_arguments"] }, { repairs: [] }],
    });
    expect(reply.usage.iterations.map(({ tool }) => tool)).toEqual([null, "functions.add"]);
    expect(lastPrompt()).toMatch(/‹start›functions.add to=assistant‹channel›commentary‹message›Error: .*JSON object/);
  },
);

test("each way of stopping has its reason, and a paused turn can be sent back", async () => {
  const script = [answers("one two three")];
  const { message, lastPrompt } = await serveScript(script, { limits: { rounds: 1 } });
  expect(await message({ max_tokens: 4 })).toMatchObject({ stop_reason: "max_tokens", content: [{ text: "one" }] });
  expect(await message({ stop_sequences: [" three"] })).toMatchObject({
    stop_reason: "stop_sequence",
    stop_sequence: " three",
    content: [{ text: "one two" }],
  });
  script[0] = calls("functions.add", '{"a":1}');
  expect(await message({ tools: [MESSAGES_ADD], max_tokens: 10 })).toMatchObject({
    stop_reason: "max_tokens",
    content: [],
  });

  script[0] = runsPython("1+1");
  const { stop_reason, content } = await message({ tools: [CODE_EXECUTION] });
  expect([stop_reason, content[1].content.type]).toEqual(["pause_turn", "code_execution_tool_result_error"]);
  await message({ tools: [CODE_EXECUTION], messages: [USER, { role: "assistant", content }] });
  expect(afterUser(lastPrompt())).toMatch(/1\+1‹call›‹start›python.*Error: too_many_requests‹end›‹start›assistant$/);
});

test("system messages stay in place and the billing header is dropped, so that each turn extends the last", async () => {
  const { message, engine } = await serveScript([answers("ok")]);
  const system = (nonce) => [
    { type: "text", text: `x-anthropic-billing-header: cc_version=2.1.${nonce};` },
    { type: "text", text: "Be brief.", cache_control: { type: "ephemeral" } },
  ];
  const opening = [USER, { role: "system", content: "First." }];
  await message({ system: system(1), messages: opening, context_management: {}, metadata: { user_id: "u" } });
  await message({
    system: system(2),
    messages: [...opening, { role: "assistant", content: "ok" }, USER, { role: "system", content: "Second." }],
  });
  const [first, second] = engine.generations.map(({ prompt }) => spell(prompt));
  expect(first).toMatch(
    /# Instructions\n\nBe brief\.‹end›‹start›user‹message›Hi‹end›‹start›developer‹message›# Instructions\n\nFirst\./,
  );
  expect([second.startsWith(first), second.includes("billing")]).toEqual([true, false]);
});

test("an answer that the client has begun is continued, and a document is read as text", async () => {
  const { message, lastPrompt } = await serveScript([" four.<|return|>"]);
  const document = { type: "document", title: "Sums", source: { type: "text", media_type: "text/plain", data: "2+2" } };
  const reply = await message({
    messages: [
      { role: "user", content: [document, { type: "text", text: "Hi" }] },
      { role: "assistant", content: "It is" },
    ],
  });
  expect(lastPrompt()).toMatch(/Sums\n\n2\+2\n\nHi‹end›‹start›assistant‹channel›final‹message›It is$/);
  expect(reply).toMatchObject({ content: [{ text: " four." }], round_details: [{ repairs: [] }] });
});

test("Anthropic's client can list the model", async () => {
  const { anthropic } = await serveScript([]);
  expect(await collect(anthropic.models.list())).toMatchObject([
    { id: "scripted", type: "model", max_input_tokens: 4096 },
  ]);
  await expect(anthropic.models.retrieve("other")).rejects.toMatchObject({ status: 404, type: "not_found_error" });
});

const user = (...content) => ({ messages: [{ role: "user", content }] });
test.each([
  [{ max_tokens: undefined }, /Invalid max_tokens/],
  [user({ type: "image", source: {} }), /messages\[0\]\.content\[0\]\.type: "image" is not supported/],
  [user({ type: "document", source: { type: "base64", data: "" } }), /source\.type: "base64" is not supported/],
  [user({ type: "tool_result", tool_use_id: "t9" }), /tool_use_id: no earlier call has the id "t9"/],
  [user({ type: "text", text: "word ".repeat(5000) }), /^prompt is too long.*4096/],
  [{ tools: [{ name: "add" }] }, /tools\[0\]\.input_schema/],
  [{ tools: [{ type: "web_search_20250305", name: "web_search" }] }, /"web_search_20250305" needs .* --tools browser/],
  [
    { tools: [MESSAGES_ADD, { type: "bash_20250124", name: "bash" }], tool_choice: { type: "tool", name: "bash" } },
    /"bash"/,
  ],
  [{ mcp_servers: [{ type: "url" }] }, /mcp_servers/],
])("bad request %# is refused by name, in Anthropic's shape", async (body, text) => {
  const { message } = await serveScript([]);
  await expect(message(body)).rejects.toMatchObject({
    status: 400,
    error: { type: "error", error: { type: "invalid_request_error", message: expect.stringMatching(text) } },
  });
});
