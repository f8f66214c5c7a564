import { expect, test } from "vitest";
import { describeCommand } from "../../../tools/shell/describe-command.ts";
import { answers, CODE_EXECUTION, calls, serveScript } from "../../support/scripted.ts";

const HI = { role: "user", content: "Hi" };
const WITH_SHELL = { type: "code_execution_20250825", name: "code_execution" };
const LISTS = calls("container.exec", '{"cmd": ["bash", "-lc", "ls | wc -l"], "timeout": 500}');

function scriptedShell(command, more = {}) {
  const call = async ({ name }) =>
    name === "exec"
      ? { output: describeCommand(command), failed: false, command, ...more }
      : { output: "a.txt", failed: false };
  return { usesContainer: true, open: () => ({ call, close: async () => {} }), close: async () => {} };
}

const readResults = (prompt) =>
  [...prompt.matchAll(/‹message›([^‹]*)‹call›.*?‹message›([^‹]*)/gs)].map((it) => it.slice(1));

test.each([
  [2, 2],
  [null, -1],
])(
  "a command that ends with %s is a bash_code_execution, and comes back as the model knew it",
  async (exitCode, code) => {
    const shell = scriptedShell({ stdout: "3\n", stderr: "careful\n", exitCode });
    const script = [LISTS, calls("repo_browser.print_tree", '{"path":"."}'), answers("Three."), answers("Three.")];
    const { message, lastPrompt } = await serveScript(() => script.shift(), { tools: { shell } });
    const { content, container } = await message({ tools: [WITH_SHELL] });
    const result = { type: "bash_code_execution_result", stdout: "3\n", stderr: "careful\n", return_code: code };
    expect([content, container]).toMatchObject([
      [
        { type: "server_tool_use", name: "bash_code_execution", input: { command: "ls | wc -l" } },
        { type: "bash_code_execution_tool_result", tool_use_id: content[0].id, content: result },
        { type: "mcp_tool_use", server_name: "repo_browser", name: "print_tree" },
        { type: "mcp_tool_result", content: [{ text: "a.txt" }] },
        { text: "Three." },
      ],
      { id: expect.any(String) },
    ]);
    const asRun = readResults(lastPrompt());
    await message({ tools: [WITH_SHELL], messages: [HI, { role: "assistant", content: content.slice(0, -1) }] });
    expect([asRun.length, readResults(lastPrompt())]).toEqual([2, asRun]);
  },
);

test("only the later versions of code_execution offer the shell, and python beside it if that is permitted", async () => {
  const listOffered = async (tool, options) => {
    const { message, lastPrompt } = await serveScript([answers("ok")], options);
    await message({ tools: [tool] });
    return lastPrompt()
      .match(/(?<=## )(python|container)/g)
      .sort();
  };
  const tools = { shell: scriptedShell() };
  expect(await listOffered(CODE_EXECUTION, { tools })).toEqual(["python"]);
  expect(await listOffered(WITH_SHELL, {})).toEqual(["python"]);
  expect(await listOffered(WITH_SHELL, { tools })).toEqual(["container", "python"]);
  expect(await listOffered(WITH_SHELL, { tools, permitsPython: false })).toEqual(["container"]);
});

test("Chat asks for the shell by name, and both APIs say when a container's state was lost", async () => {
  const shell = scriptedShell({ stdout: "3", stderr: "", exitCode: 0 }, { stateLost: true });
  const { chat, message } = await serveScript([LISTS, answers("3")], { tools: { shell } });
  expect((await chat({ builtin_tools: ["shell"] })).choices[0].message.builtin_calls).toMatchObject([
    { name: "container.exec", output: "3\n[Exit code 0]", state_lost: true },
  ]);
  expect((await message({ tools: [WITH_SHELL] })).content[1].state_lost).toBe(true);
});
