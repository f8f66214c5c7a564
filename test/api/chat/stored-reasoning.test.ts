import { expect, test } from "vitest";
import { answers, CHAT_ADD, calls, runsPython, serveScript, thinks } from "../../support/scripted.ts";
import { as, keyFor } from "../../support/store/keys.ts";

const HI = { role: "user", content: "Hi" };
const ADDS = thinks("Add them.") + calls("functions.add", '{"a":1,"b":2}');

/** Unlike a list, this script does not start again with each request. */
const inOrder = (outputs) => () => outputs.shift();

/** The next request of a client that knows only OpenAI's fields. */
function goOn({ choices }, index = 0, more = {}) {
  const { content, tool_calls } = choices[index].message;
  const result = { role: "tool", tool_call_id: tool_calls[0].id, content: "3" };
  return { tools: [CHAT_ADD], messages: [HI, { role: "assistant", content, tool_calls, ...more }, result] };
}

test("reasoning that is not sent back is found by the call's id, even if it was hidden", async () => {
  const { chat, lastPrompt } = await serveScript(() => ADDS);
  const reply = await chat({ tools: [CHAT_ADD], include_reasoning: false });
  await chat(goOn(reply, 0, { reasoning: "Add them." }));
  const whole = lastPrompt();
  await chat(goOn(reply));
  expect(lastPrompt()).toBe(whole);
  await chat(goOn(reply, 0, { reasoning: "My own." }));
  expect(lastPrompt()).toBe(whole.replace("Add them.", "My own."));
});

test("it is kept for one key and for one day, and not at all with store: false", async () => {
  let nowMs = Date.parse("2030-05-06");
  const { chat, services, lastPrompt } = await serveScript(() => ADDS, { now: () => new Date(nowMs) });
  const [ada, bob] = [as(await keyFor(services, "ada")), as(await keyFor(services, "bob"))];
  const recalls = (reply, key) => chat({ ...goOn(reply), store: false }, key).then(() => /Add them/.test(lastPrompt()));

  expect(await recalls(await chat({ tools: [CHAT_ADD], store: false }, ada), ada)).toBe(false);
  expect((await services.forKey("ada").storage.read()).usedBytes).toBe(0);
  const reply = await chat({ tools: [CHAT_ADD] }, ada);
  expect([await recalls(reply, ada), await recalls(reply, bob)]).toEqual([true, false]);
  nowMs += 24 * 3_600_000;
  expect(await recalls(reply, ada)).toBe(false);
});

test("each choice has its own", async () => {
  const { chat, lastPrompt } = await serveScript(inOrder([ADDS, ADDS.replace("Add them", "Sum them"), answers("3")]));
  await chat(goOn(await chat({ tools: [CHAT_ADD], n: 2 }), 1));
  expect(lastPrompt().match(/\w+ them/g)).toEqual(["Sum them"]);
});

test("the server's own calls come back too", async () => {
  const { chat, lastPrompt } = await serveScript(inOrder([runsPython("6*7"), ADDS, answers("3")]), { result: "42" });
  const reply = await chat({ tools: [CHAT_ADD], builtin_tools: ["python"] });
  await chat({ ...goOn(reply, 0, { reasoning: "Add them." }), builtin_tools: ["python"] });
  expect(lastPrompt()).toMatch(/6\*7‹call›‹start›python to=assistant‹channel›analysis‹message›42/);
});
