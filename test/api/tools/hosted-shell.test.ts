/** The hosted shell through real clients, in the real native sandbox. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Agent, OpenAIResponsesModel, Runner, shellTool } from "@openai/agents";
import { describe, expect } from "vitest";
import { PythonTool } from "../../../tools/python/python-tool.ts";
import { ShellTool } from "../../../tools/shell/shell-tool.ts";
import { run } from "../../support/cli.ts";
import { temporaryFolder } from "../../support/files.ts";
import { answers, calls, serveScript } from "../../support/scripted.ts";
import { slowTest } from "../../support/slow.ts";
import { hasNative, PYTHON } from "../../tools/support.ts";

const runs = (script) => calls("container.exec", JSON.stringify({ command: ["bash", "-lc", script] }));

function serveShell(...outputs) {
  const shell = new ShellTool(new PythonTool({ ...PYTHON, sandbox: "native", processes: 16 }));
  return serveScript(() => outputs.shift(), { tools: { shell } });
}

describe.runIf(hasNative)("needs bubblewrap and Python", () => {
  slowTest("the Agents SDK's history leads back to the container that a patch wrote to", async () => {
    const patch = "*** Begin Patch\n*** Add File: a.txt\n+otter\n*** End Patch";
    const writes = calls("repo_browser.apply_patch", JSON.stringify({ patch }));
    const outputs = [writes, runs("cp a.txt b.txt"), answers("Made."), runs("rev b.txt"), answers("Read.")];
    const { client, lastPrompt } = await serveShell(...outputs);
    const tools = [shellTool({ environment: { type: "container_auto" } })];
    const agent = new Agent({ name: "Coder", model: new OpenAIResponsesModel(client, "scripted"), tools });
    const runner = new Runner({ tracingDisabled: true });
    const first = await runner.run(agent, "Write.", { stream: true });
    await first.completed;
    const second = await runner.run(agent, [...first.history, { role: "user", content: "Read." }]);
    expect([first.finalOutput, second.finalOutput]).toEqual(["Made.", "Read."]);
    expect(lastPrompt()).toContain("retto\n[Exit code 0]");
  });

  slowTest("runtime chat gives the shell a file, and saves what it makes", async () => {
    const { server } = await serveShell(runs("tr a-z A-Z < in.txt > out.txt"), answers("Done."));
    const path = join(temporaryFolder(), "in.txt");
    writeFileSync(path, "otter");
    const { stdout, stderr } = await run(["chat", "--url", server.url, "--file", path, "Shout"]);
    expect(stdout).toBe("Done.\n");
    expect(readFileSync(/^Saved (.*)\n$/.exec(stderr)[1], "utf8")).toBe("OTTER");
  });
});
