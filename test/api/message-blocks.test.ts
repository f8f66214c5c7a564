/** Messages spreads over blocks and messages what the other APIs have in one. */
import { expect, test } from "vitest";
import { ADD, answers, CHAT_ADD, calls, MESSAGES_ADD, serveScript } from "../support/scripted.ts";

const user = (content) => ({ role: "user", content });
const assistant = (content) => ({ role: "assistant", content });
const texts = (...parts) => parts.map((text) => ({ type: "text", text }));

test("a conversation in parts gives the same prompt through each API", async () => {
  const { ask, chat, message, lastPrompt } = await serveScript([answers("ok")]);
  const opening = [user(texts("Add ", "these")), assistant(texts("Which ", "ones?")), user("1 and 2")];
  const result = texts("It is ", "3");

  const call = { name: "add", arguments: "{}" };
  const items = [
    { type: "function_call", call_id: "a", ...call },
    { type: "function_call_output", call_id: "a", output: result },
  ];
  await ask({ tools: [ADD], input: [...opening, ...items] });
  const expected = lastPrompt();
  expect(expected).toMatch(/›Add these‹.*›Which ones\?‹.*›It is 3‹/s);

  const called = { role: "assistant", tool_calls: [{ id: "a", type: "function", function: call }] };
  await chat({
    tools: [CHAT_ADD],
    messages: [...opening, called, { role: "tool", tool_call_id: "a", content: result }],
  });
  expect(lastPrompt()).toBe(expected);

  const use = assistant([{ type: "tool_use", id: "a", name: "add", input: {} }]);
  const used = user([{ type: "tool_result", tool_use_id: "a", content: result }]);
  await message({ tools: [MESSAGES_ADD], messages: [...opening, use, used] });
  expect(lastPrompt()).toBe(expected);
});

test("the assistant's consecutive messages are one, in a history and in a prefill", async () => {
  const { message, lastPrompt } = await serveScript([answers("ok")]);
  const blocks = [
    { type: "thinking", thinking: "Use the tool.", signature: "" },
    ...texts("One moment."),
    { type: "tool_use", id: "a", name: "add", input: {} },
  ];
  const failed = user([{ type: "tool_result", tool_use_id: "a", content: "No", status: "failed" }]);
  const split = blocks.map((block) => assistant([block]));
  await message({ tools: [MESSAGES_ADD], messages: [user("Hi"), ...split, failed] });
  expect(lastPrompt()).toMatch(/analysis‹message›Use the tool\..*commentary‹message›One moment\..*›Error: No‹/s);

  await message({ messages: [user("Hi"), assistant("The answer is ("), assistant("B")] });
  expect(lastPrompt()).toMatch(/›Hi‹end›‹start›assistant‹channel›final‹message›The answer is \(B$/);
});

test("an unstreamed call keeps every digit of its numbers", async () => {
  const input = '{"a":12345678901234567890,"b":1e999}';
  const { message } = await serveScript([calls("functions.add", input)]);
  const reply = await message({ tools: [MESSAGES_ADD] }).asResponse();
  expect([reply.headers.get("content-type"), await reply.text()]).toEqual([
    "application/json; charset=utf-8",
    expect.stringContaining(`"input":${input}`),
  ]);
});

test("the model reads its long numbers back as it wrote them, unless the client has changed them", async () => {
  const input = '{"a":1234567890123456789,"b":1234567890123456790}';
  const { message, lastPrompt } = await serveScript([calls("functions.add", input)]);
  const { id, content } = await message({ tools: [MESSAGES_ADD], thread: { type: "create" } });
  const [use] = content;
  const result = user([{ type: "tool_result", tool_use_id: use.id, content: "3" }]);
  const resend = (input) =>
    message({ tools: [MESSAGES_ADD], messages: [user("Hi"), assistant([{ ...use, input }]), result] });
  await resend({ b: use.input.b, a: use.input.a });
  expect(lastPrompt()).toContain(input);
  await message({ thread: { type: "continue", previous_message_id: id }, messages: [result] });
  expect(lastPrompt()).toContain(input);
  await resend({ ...use.input, b: 2 });
  expect(lastPrompt()).toContain('{"a":1234567890123456800,"b":2}');
});
