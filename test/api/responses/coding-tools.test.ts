import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createOpenAI } from "@ai-sdk/openai";
import { Agent, applyDiff, applyPatchTool, OpenAIResponsesModel, Runner, shellTool } from "@openai/agents";
import { stepCountIs, streamText } from "ai";
import { expect, test } from "vitest";
import { describeCommand } from "../../../tools/shell/describe-command.ts";
import { PATCH } from "../../grammar/patch.ts";
import { serveTemplate, WITH_TOOLS } from "../../model/serve-template.ts";
import { spell, unspell } from "../../support/models/o200k.ts";
import { ADD, answers, collect, serveScript, thinks } from "../../support/scripted.ts";
import { callsFunction, DONE, finishes, serveUpstream } from "../../support/servers/chat-upstream.ts";
import { slowTest } from "../../support/slow.ts";

const SHELL = { type: "shell" };
const HOSTED = { type: "shell", environment: { type: "container_auto" } };
const APPLY_PATCH = { type: "apply_patch" };
const hi = { role: "user", content: "Hi" };

const trained = (recipient, input) =>
  `<|channel|>analysis to=${recipient} code<|message|>${JSON.stringify(input)}<|call|>`;
const runs = (script, more) => trained("container.exec", { command: ["bash", "-lc", script], ...more });
const patches = (...lines) =>
  trained("repo_browser.apply_patch", { patch: ["*** Begin Patch", ...lines, "*** End Patch"].join("\n") });
const THREE_FILES = [
  ...["*** Add File: new.txt", "+fresh"],
  ...["*** Update File: kept.txt", "@@", " one", "-two", "+2"],
  "*** Delete File: old.txt",
];
/** One output for each generation, whichever request it belongs to. */
const inTurn = (...outputs) => {
  return () => outputs.shift();
};
const exited = (stdout, exit_code = 0) => [{ stdout, stderr: "", outcome: { type: "exit", exit_code } }];

test("shell and apply_patch are declared in the system message, under their trained names", async () => {
  const { ask, lastPrompt } = await serveScript([answers("ok")]);
  const skills = [{ name: "csv", description: "Reads tables.", path: "/skills/csv" }];
  await ask({ tools: [APPLY_PATCH, { ...SHELL, environment: { type: "local", skills } }] });
  const [system, developer] = lastPrompt().split("‹end›");
  expect(system.match(/^(namespace|type) \w+/gm)).toEqual([
    ...["namespace container", "type exec"],
    ...["namespace repo_browser", "type apply_patch"],
  ]);
  expect(system).not.toContain("'functions'");
  expect(developer).toContain(JSON.stringify(skills[0]));
  expect(developer).not.toContain("# Tools");
});

test("a shell call and its result come back as the model wrote and expects them, and outlast the turn", async () => {
  const first = thinks("Look.") + runs("ls | wc -l");
  const { client, ask, lastPrompt } = await serveScript(inTurn(first, answers("Two."), answers("Yes.")));
  const { output } = await client.responses.stream({ input: "Hi", tools: [SHELL] }).finalResponse();
  const call = output[1];
  expect(call).toMatchObject({ type: "shell_call", status: "completed", action: { commands: ["ls | wc -l"] } });

  // Without its reasoning, which the store supplies.
  const input = [hi, call, { type: "shell_call_output", call_id: call.call_id, output: exited("2\n") }];
  const second = await ask({ input, tools: [SHELL] });
  const result = "<|start|>container.exec to=assistant<|channel|>analysis<|message|>2\n[Exit code 0]<|end|>";
  expect(unspell(lastPrompt())).toContain(`Hi<|end|><|start|>assistant${first}${result}`);

  await ask({ previous_response_id: second.id, input: "Sure?", tools: [SHELL] });
  expect(unspell(lastPrompt())).toContain(`Hi<|end|><|start|>assistant${runs("ls | wc -l")}${result}`);
});

test.each(["call_id", "id"])("local_shell keeps the words, and its output may name the call's %s", async (key) => {
  const { ask, lastPrompt } = await serveScript(inTurn(runs("make", { workdir: "/a", timeout: 9000 }), answers("ok")));
  const tools = [{ type: "local_shell" }];
  const [call] = (await ask({ tools })).output;
  expect(call.action).toEqual({
    ...{ type: "exec", command: ["bash", "-lc", "make"], env: {} },
    ...{ working_directory: "/a", timeout_ms: 9000 },
  });
  await ask({ tools, input: [hi, call, { type: "local_shell_call_output", id: call[key], output: "built" }] });
  expect(lastPrompt()).toContain('"workdir":"/a","timeout":9000}‹call›‹start›container.exec to=assistant');
});

test.each([SHELL, APPLY_PATCH])("tool_choice forces a call to $type", async (tool_choice) => {
  const wanted = tool_choice === SHELL ? runs("ls") : patches("*** Delete File: a");
  const { ask } = await serveScript([wanted]);
  const { output } = await ask({ tools: [ADD, SHELL, APPLY_PATCH], tool_choice });
  expect(output).toMatchObject([{ type: `${tool_choice.type}_call` }]);
});

test("a template model is offered them as functions", async () => {
  const call = '<tool_call>{"name": "container.exec", "arguments": {"command": ["ls"]}}</tool_call><|out|>';
  const { ask, prompts } = await serveTemplate(WITH_TOOLS, [call]);
  const { output } = await ask({ tools: [SHELL, APPLY_PATCH] });
  expect(output).toMatchObject([{ type: "shell_call", action: { commands: ["ls"] } }]);
  expect(prompts()[0]).toContain("container.exec;repo_browser.apply_patch;");
});

const provided = await serveUpstream();

test("a chat upstream is offered them as functions, and its trained names reach a stand-in", async () => {
  const { ask, upstream } = provided;
  const lists = (name) => [callsFunction(name, '{"command":["ls"]}'), finishes("tool_calls"), DONE];
  upstream.plays(lists("container_exec"), lists("container.exec"));
  const { output } = await ask({ tools: [SHELL, APPLY_PATCH] });
  expect(output).toMatchObject([{ type: "shell_call", action: { commands: ["ls"] } }]);
  const offered = upstream.requests[0].tools.map((tool) => tool.function.name);
  expect(offered).toEqual(["container_exec", "repo_browser_apply_patch"]);
  expect((await ask({ tools: [EXEC_COMMAND] })).output).toMatchObject([{ arguments: '{"cmd":"ls"}' }]);
});

test.each([false, true])("the Agents SDK runs a command, and every file of a patch (stream: %s)", async (stream) => {
  const script = inTurn(runs("cat kept.txt"), thinks("Fix.") + patches(...THREE_FILES), answers("Fixed."));
  const { client, lastPrompt } = await serveScript(script);
  const files = { "kept.txt": "one\ntwo\n", "old.txt": "" };
  const run = async ({ commands }) => ({
    output: commands.map((it) => ({ stdout: files[it.slice(4)], stderr: "", outcome: { type: "exit", exitCode: 0 } })),
  });
  const editor = {
    createFile: async ({ path, diff }) => void Object.assign(files, { [path]: applyDiff("", diff, "create") }),
    updateFile: async ({ path, diff }) => void Object.assign(files, { [path]: applyDiff(files[path], diff) }),
    deleteFile: async ({ path }) => void delete files[path],
  };
  const tools = [shellTool({ shell: { run } }), applyPatchTool({ editor })];
  const agent = new Agent({ name: "Coder", model: new OpenAIResponsesModel(client, "scripted"), tools });
  const result = await new Runner({ tracingDisabled: true }).run(agent, "Fix it.", { stream });
  await result.completed;
  expect([result.finalOutput, files]).toEqual(["Fixed.", { "kept.txt": "one\n2\n", "new.txt": "fresh" }]);
  expect(lastPrompt()).toContain("one\ntwo\n[Exit code 0]");
  expect(lastPrompt().match(/Fix\.|‹message›Done\./g)).toHaveLength(1 + 3);
});

slowTest("the AI SDK runs its shell, local shell and patch tools", async () => {
  for (const [name, key, reply] of [
    ["shell", "shell", { output: [{ stdout: "hello", stderr: "", outcome: { type: "exit", exitCode: 0 } }] }],
    ["localShell", "local_shell", { output: "hello" }],
    ["applyPatch", "apply_patch", { status: "completed", output: "hello" }],
  ]) {
    const call = name === "applyPatch" ? patches("*** Add File: a", "+b") : runs("echo hello");
    const { server } = await serveScript(({ prompt }) => (/›hello/.test(spell(prompt)) ? answers("Said.") : call));
    const openai = createOpenAI({ baseURL: `${server.url}/v1`, apiKey: "unused" });
    const tools = { [key]: openai.tools[name]({ execute: async () => reply }) };
    const result = streamText({ model: openai("scripted"), prompt: "Hi", tools, stopWhen: stepCountIs(2) });
    expect(await result.text).toBe("Said.");
  }
});

test.each([
  ["a command that is missing", trained("container.exec", { run: "ls" }), {}, "must be JSON such as"],
  ["a move", patches("*** Update File: a", "*** Move to: b"), {}, "cannot move one"],
  ["a line outside any file", patches("--- a/x", "*** Delete File: b"), {}, '"--- a/x" is in no'],
  ["files for one call", patches(...THREE_FILES), { parallel_tool_calls: false }, "one file in each patch"],
])("the model is told of %s, and the client sees no call", async (_, output, fields, told) => {
  const { ask, lastPrompt } = await serveScript([output, answers("Sorry.")]);
  const response = await ask({ tools: [SHELL, APPLY_PATCH], ...fields });
  expect(response.output.map(({ type }) => type)).toEqual(["message"]);
  expect(response.round_details[0].repairs).toEqual(["invalid_arguments"]);
  expect(lastPrompt()).toContain(told);
});

const declares = (name, properties) => ({
  ...{ type: "function", name },
  parameters: {
    type: "object",
    properties: Object.fromEntries(Object.entries(properties).map(([key, type]) => [key, { type }])),
    required: Object.keys(properties).slice(0, 1),
  },
});
const EXEC_COMMAND = declares("exec_command", { cmd: "string", workdir: "string" });
const CODEX_PATCH = {
  type: "custom",
  name: "apply_patch",
  format: { type: "grammar", syntax: "lark", definition: PATCH },
};
const REMOVAL = "*** Begin Patch\n*** Delete File: a\n*** End Patch";
const LISTS = runs("ls 'a b'", { workdir: "/w", timeout: 500, with_escalated_permissions: true });

test.each([
  [[EXEC_COMMAND, CODEX_PATCH], LISTS, "exec_command", { cmd: "ls 'a b'", workdir: "/w" }],
  [
    [declares("shell", { command: "array", workdir: "string", timeout_ms: "number" })],
    LISTS,
    "shell",
    { command: ["bash", "-lc", "ls 'a b'"], workdir: "/w", timeout_ms: 500 },
  ],
  [
    [declares("shell_command", { command: "string" })],
    trained("container.exec", { cmd: ["grep", "a; b", "c"] }),
    "shell_command",
    { command: "grep 'a; b' c" },
  ],
  [[EXEC_COMMAND, CODEX_PATCH], patches("*** Delete File: a"), "apply_patch", REMOVAL],
  [[declares("apply_patch", { input: "string" })], patches("*** Delete File: a"), "apply_patch", { input: REMOVAL }],
  [[EXEC_COMMAND], patches("*** Delete File: a"), "exec_command", { cmd: `apply_patch <<'EOF'\n${REMOVAL}\nEOF\n` }],
])("a call by a trained name reaches the client's own tool: %#", async (tools, output, name, input) => {
  const { ask } = await serveScript([output]);
  const response = await ask({ tools });
  const [call] = response.output;
  expect([call.name, call.input ?? JSON.parse(call.arguments)]).toEqual([name, input]);
  expect(response.round_details.map(({ repairs }) => repairs)).toEqual([["misnamed_tool"]]);
});

test("Claude Code's Bash gets the command in one line, and keeps its own folder", async () => {
  const { message } = await serveScript([LISTS]);
  const { parameters } = declares("Bash", { command: "string", timeout: "number" });
  const { content } = await message({ tools: [{ name: "Bash", input_schema: parameters }] });
  expect(content).toMatchObject([{ type: "tool_use", name: "Bash" }]);
  expect(content[0].input).toEqual({ command: String.raw`(cd -- /w && bash -lc 'ls '\''a b'\''')`, timeout: 500 });
});

/** Stands in for the sandbox. It prints its input, and reports a lost state on the first call. */
function echoingShell(repeats = 1) {
  const seen = [];
  const call = async ({ name, input }) => {
    const stateLost = seen.push(name) === 1;
    if (name !== "exec") return { output: `${name} done`, failed: false };
    const command = { stdout: `${JSON.parse(input).command[2]}\n`.repeat(repeats), stderr: "careful", exitCode: 3 };
    return { output: describeCommand(command), failed: false, command, stateLost };
  };
  return { usesContainer: true, open: () => ({ call, rest() {}, close: async () => {} }), close: async () => {} };
}

test.each([1, 20_000])("a hosted shell's items give the next request the same prompt (%i lines)", async (lines) => {
  const script = inTurn(runs("ls"), patches("*** Delete File: a"), answers("Done."), answers("Yes."));
  const options = { tools: { shell: echoingShell(lines) }, contextTokens: 32_768 };
  const { client, ask, lastPrompt } = await serveScript(script, options);
  const stream = client.responses.stream({ input: "Hi", tools: [HOSTED], store: false });
  const events = await collect(stream);
  const { output, usage } = await stream.finalResponse();
  const [call, result, patch] = output;
  expect(output.map(({ type }) => type)).toEqual(["shell_call", "shell_call_output", "mcp_call", "message"]);
  expect(call).toMatchObject({ action: { commands: ["ls"] }, state_lost: true });
  expect(result).toMatchObject({ call_id: call.call_id, output: [{ outcome: { type: "exit", exit_code: 3 } }] });
  expect(patch).toMatchObject({ server_label: "repo_browser", container_id: call.environment.container_id });
  expect(events.find(({ type }) => type === "response.shell_call_command.done").command).toBe("ls");
  expect(usage.rounds.map(({ tool }) => tool)).toEqual(["shell.exec", "shell.apply_patch", null]);

  const before = lastPrompt();
  await ask({ input: [hi, ...output, hi], tools: [HOSTED] });
  expect(lastPrompt().slice(0, before.length)).toBe(before);
});

test("beside a hosted shell, the client's apply_patch gets the patches", async () => {
  const { ask } = await serveScript([patches("*** Delete File: a")], { tools: { shell: echoingShell() } });
  for (const tools of [
    [HOSTED, APPLY_PATCH],
    [APPLY_PATCH, HOSTED],
  ])
    expect((await ask({ tools })).output).toMatchObject([{ type: "apply_patch_call" }]);
});

test.each([
  [[HOSTED], /--tools shell/],
  [[SHELL, { type: "namespace", name: "container", tools: [ADD] }], /cannot be called "container"/],
  [[{ ...HOSTED, environment: { type: "container_auto", network_policy: { type: "allowlist" } } }], /has no network/],
])("coding tools that cannot be served are refused: %#", async (tools, message) => {
  const { ask } = await serveScript([answers("ok")]);
  await expect(ask({ tools })).rejects.toThrow(message);
});

const recordings = process.env.TEST_RECORDINGS;

test.runIf(recordings)("a real coding run has our declarations, and our calls (needs TEST_RECORDINGS)", async () => {
  const { responses, last_prompt } = JSON.parse(readFileSync(join(recordings, "swe-django-14122.json"), "utf8"));
  const script = ["", answers("Corrected.")];
  const { ask, lastPrompt } = await serveScript(script, { tools: { shell: echoingShell() } });
  const declarations = (prompt) => prompt.slice(prompt.indexOf("# Tools"), prompt.indexOf("<|end|>"));
  const outcomes = { shell_call: 0, mcp_call: 0, apply_patch_call: 0, message: 0 };
  for (const output of responses) {
    script[0] = output + (output.includes("<|channel|>final") ? "<|return|>" : "<|call|>");
    const response = await ask({ tools: [HOSTED, APPLY_PATCH] });
    outcomes[response.output.find(({ type }) => type !== "reasoning").type] += 1;
  }
  expect(declarations(unspell(lastPrompt()))).toBe(declarations(last_prompt));
  // The two messages are the answer, and the correction of a call to a browser that was never declared.
  expect(outcomes).toEqual({ shell_call: 20, mcp_call: 37, apply_patch_call: 2, message: 2 });
});
