import Anthropic from "@anthropic-ai/sdk";
import { expect, test } from "vitest";
import { spell } from "../../support/models/o200k.ts";
import {
  answers,
  CODE_EXECUTION,
  calls,
  MESSAGES_ADD,
  runsPython,
  serveScript,
  thinks,
} from "../../support/scripted.ts";
import { as, keyFor } from "../../support/store/keys.ts";

const user = (content) => ({ role: "user", content });
const CREATE = { thread: { type: "create" } };
const after = ({ id }, ...messages) => ({ thread: { type: "continue", previous_message_id: id }, messages });
/** Unlike a list, this script does not start again with each request. */
const inOrder = (outputs) => () => outputs.shift();
const OPENING = { model: "scripted", max_tokens: 999 };
const NOT_FOUND = { status: 404, error: { error: { details: { error_code: "thread_not_found" } } } };

test("a thread gives the prompt that the whole conversation gives, with reasoning that was never shown", async () => {
  const turn = [thinks("Try it.") + runsPython("1+1"), thinks("Add them.") + calls("functions.add", '{"a":1}')];
  const { message, lastPrompt } = await serveScript(inOrder([...turn, answers("So."), ...turn, answers("So.")]));
  const fields = { system: "Be brief.", tools: [MESSAGES_ADD, CODE_EXECUTION] };
  const resultFor = ({ content }) => user([{ type: "tool_result", tool_use_id: content.at(-1).id, content: "3" }]);

  const shown = await message({ ...fields, thinking: { type: "adaptive" } });
  await message({ ...fields, messages: [user("Hi"), { role: "assistant", content: shown.content }, resultFor(shown)] });
  const whole = lastPrompt();
  expect(whole).toMatch(/Be brief.*Try it.*1\+1.*Add them/s);

  const first = await message({ ...fields, ...CREATE });
  expect(first.content.map(({ type }) => type)).not.toContain("thinking");
  await message(after(first, resultFor(first)));
  expect(lastPrompt()).toBe(whole);
});

test("the SDK's thread keeps its turns, streamed or not, and is sent again once it has expired", async () => {
  let nowMs = Date.parse("2030-05-06");
  const script = inOrder(["One.", "Two.", "Three.", "Four."].map(answers));
  const { server, lastPrompt } = await serveScript(script, { now: () => new Date(nowMs) });
  const sent = [];
  const fetchAndNote = (url, options) => sent.push(JSON.parse(options.body).messages.length) && fetch(url, options);
  const client = new Anthropic({ baseURL: server.url, apiKey: "unused", maxRetries: 0, fetch: fetchAndNote });
  const thread = client.beta.messages.thread({ ...OPENING, system: "Be brief." });
  await thread.send(user("A?"));
  await thread.stream(user("B?")).finalMessage();
  await thread.send(user("C?"));
  expect(lastPrompt()).toMatch(/Be brief.*A\?.*One\..*B\?.*Two\..*C\?/s);
  nowMs += 31 * 86_400_000;
  await thread.send(user("D?"));
  expect([sent, lastPrompt()]).toEqual([[1, 1, 1, 1, 7], expect.stringMatching(/A\?.*Three\..*D\?/s)]);
});

test("a thread is private to its key, can fork, and exists only if it was asked for", async () => {
  const { message, services, lastPrompt } = await serveScript([answers("So.")]);
  const [ada, bob] = [as(await keyFor(services, "ada")), as(await keyFor(services, "bob"))];
  await expect(message(after(await message({}, ada), user("Go on")), ada)).rejects.toMatchObject(NOT_FOUND);
  expect((await services.forKey("ada").storage.read()).usedBytes).toBe(0);

  const first = await message(CREATE, ada);
  await expect(message(after(first, user("Go on")), bob)).rejects.toMatchObject(NOT_FOUND);
  await message(after(first, user("Left")), ada);
  await message(after(first, user("Right")), ada);
  expect(lastPrompt().match(/Hi|Left|Right/g)).toEqual(["Hi", "Right"]);
});

test("a key whose storage is full still gets its answer, and is told to send everything", async () => {
  const { message, services } = await serveScript([answers("So.")]);
  const ada = as(await keyFor(services, "ada", { storage_mb: 0.001 }));
  const filling = await message({ ...CREATE, messages: [user("word ".repeat(400))] }, ada);
  const unstored = await message(after(filling, user("Go on")), ada);
  await expect(message(after(unstored, user("Go on")), ada)).rejects.toMatchObject(NOT_FOUND);
});

test("a paused thread goes on with no new message", async () => {
  const { message, lastPrompt } = await serveScript(inOrder([runsPython("1+1"), answers("2")]), {
    limits: { rounds: 1 },
  });
  const paused = await message({ ...CREATE, tools: [CODE_EXECUTION] });
  expect([paused.stop_reason, (await message(after(paused))).stop_reason]).toEqual(["pause_turn", "end_turn"]);
  expect(lastPrompt()).toContain("1+1‹call›");
});

test("a thread that compacts outlasts the limit on a stored history", async () => {
  const long = answers("word ".repeat(300));
  const script = ({ prompt }) => (spell(prompt).endsWith("final‹message›") ? "Otters were counted.<|return|>" : long);
  // Room for six answers.
  const { message, lastPrompt } = await serveScript(script, { limits: { conversationMb: 0.01 } });
  const context_management = { edits: [{ type: "compact_20260112", trigger: { type: "input_tokens", value: 800 } }] };
  let reply = await message({ ...CREATE, system: "Be brief.", tools: [MESSAGES_ADD], context_management });
  for (let turn = 1; turn <= 10; turn += 1)
    reply = await message({ ...after(reply, user(`Q${turn}`)), context_management });
  expect(lastPrompt()).toMatch(/Be brief.*type add.*Otters were counted.*Q10/s);
});
