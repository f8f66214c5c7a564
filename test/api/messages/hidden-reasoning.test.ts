import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  answers,
  CODE_EXECUTION,
  calls,
  MESSAGES_ADD,
  newDataDir,
  remarks,
  runsPython,
  serveScript,
  thinks,
} from "../../support/scripted.ts";
import { as, keyFor } from "../../support/store/keys.ts";

const ASKED = { role: "user", content: "Add" };
const tools = [MESSAGES_ADD, CODE_EXECUTION];
const ADDS = thinks("Now add.") + remarks("Adding.") + calls("functions.add", "{}");

function withResult({ content }) {
  const result = { type: "tool_result", tool_use_id: content.at(-1).id, content: "3" };
  return [ASKED, { role: "assistant", content }, { role: "user", content: [result] }];
}

test("a tool loop without thinking gives the model the same prompt as one with it", async () => {
  const turn = [thinks("First python.") + runsPython("1"), ADDS, answers("3")];
  const { message, lastPrompt } = await serveScript([...turn, ...turn]);
  const prompts = [];
  for (const thinking of [undefined, { type: "adaptive" }]) {
    const reply = await message({ messages: [ASKED], tools, thinking });
    expect(reply.content.some(({ type }) => type === "thinking")).toBe(thinking !== undefined);
    await message({ messages: withResult(reply), tools, thinking });
    prompts.push(lastPrompt());
  }
  expect(prompts[0]).toMatch(/First python\..*to=python.*Now add\..*Adding\..*to=functions\.add/s);
  expect(prompts[0]).toBe(prompts[1]);
});

test("the reasoning is stored encrypted, and only its own key gets it back", async () => {
  const dataDir = newDataDir();
  const { message, lastPrompt, services } = await serveScript([ADDS, answers("3"), answers("3")], { dataDir });
  const [ada, bob] = [as(await keyFor(services, "ada")), as(await keyFor(services, "bob"))];
  const messages = withResult(await message({ messages: [ASKED], tools }, ada));
  await message({ messages, tools }, bob);
  expect(lastPrompt()).not.toContain("Now add.");
  await message({ messages, tools }, ada);
  expect(lastPrompt()).toContain("Now add.");

  const stored = ["runtime.sqlite", "runtime.sqlite-wal"].map((name) => readFileSync(join(dataDir, name))).join("");
  expect(stored).toContain("thinking/");
  expect(stored).not.toContain("Now add.");
  expect(stored).not.toContain(messages[1].content.at(-1).id);
});
