/** A client resends its whole history, so no part of it may be refused. */
import { expect, test } from "vitest";
import { answers, CHAT_ADD, serveScript } from "../../support/scripted.ts";

const { chat, lastPrompt } = await serveScript([answers("ok")], { isShared: true });

const user = (...content) => ({ role: "user", content });
const HI = { role: "user", content: "Hi" };
const OK = { role: "assistant", content: "So." };
const CALL = { role: "assistant", tool_calls: [{ id: "a", function: { name: "add", arguments: '{"a":1}' } }] };
const result = (content) => ({ role: "tool", tool_call_id: "a", content });

const promptAfter = (...messages) => chat({ tools: [CHAT_ADD], messages }).then(lastPrompt);

test.each([
  [{ type: "image_url", image_url: { url: "data:," } }, "[An image was left out"],
  [{ type: "input_audio", input_audio: { data: "", format: "wav" } }, "[A recording was left out"],
  [{ type: "video_url", video_url: { url: "data:," } }, "[A video was left out"],
  [{ type: "hologram" }, '[Content of type "hologram" was left out'],
])("unreadable part %# is refused only if the user has just sent it", async (part, note) => {
  expect(await promptAfter(user(part), OK, HI)).toContain(note);
  expect(await promptAfter(HI, CALL, result([part]))).toContain(note);
  expect(await promptAfter(HI, CALL, result("See below."), user(part))).toContain(note);
  expect(await promptAfter(HI, { role: "assistant", content: [part] }, HI)).toContain(note);
  await expect(promptAfter(HI, OK, user("See", part))).rejects.toMatchObject({ param: "messages[2].content[1].type" });
});

test("an earlier file that has expired, and an earlier spoken answer, leave a note", async () => {
  const file = user({ type: "file", file: { file_id: "file-gone" } });
  const prompt = await promptAfter(file, { role: "assistant", audio: { id: "audio_1" } }, HI);
  expect(prompt).toMatch(/is no longer available.*A recording was left out/s);
});

test("every spelling of a call and its reasoning gives the same prompt", async () => {
  const expected = await promptAfter(HI, { ...CALL, reasoning: "Add them." }, result("1"));
  expect(expected).toContain("‹channel›analysis‹message›Add them.‹end›");
  const spellings = [
    { reasoning_text: "Add them." },
    { thinking: "Add them." },
    { reasoning_details: [{ type: "reasoning.text", text: "Add them." }, { type: "reasoning.encrypted" }] },
    { thinking_blocks: [{ type: "thinking", thinking: "Add them.", signature: "x" }] },
    { content: [{ type: "reasoning", text: "Add them." }, { type: "tool_use" }] },
    { reasoning: "Add them.", tool_calls: [{ id: "a", function: { name: "add", arguments: { a: 1 } } }] },
  ];
  for (const spelling of spellings) expect(await promptAfter(HI, { ...CALL, ...spelling }, result("1"))).toBe(expected);

  const older = { role: "assistant", reasoning: "Add them.", function_call: { name: "add", arguments: '{"a":1}' } };
  expect(await promptAfter(HI, older, { role: "function", name: "add", content: "1" })).toBe(expected);
});

test("the model is told which user speaks", async () => {
  expect(await promptAfter({ ...HI, name: "Ada" })).toContain("‹start›user‹message›Ada: Hi‹end›");
});
