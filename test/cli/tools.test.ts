/** `runtime doctor`, and the tools in `runtime chat`. */
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { roundsTable } from "../../src/cli/chat/tables.ts";
import { loadSettings } from "../../src/settings/load.ts";
import { JavaScriptTool } from "../../tools/javascript/javascript-tool.ts";
import { McpTool } from "../../tools/mcp/mcp-tool.ts";
import { PythonTool } from "../../tools/python/python-tool.ts";
import { oneLine, run } from "../support/cli.ts";
import { temporaryFolder } from "../support/files.ts";
import { answers, calls, runsPython, serveScript } from "../support/scripted.ts";
import { startHttpServer, stdioServer } from "../support/servers/mcp-server.mjs";
import { isSlowTier, slowTest } from "../support/slow.ts";
import { copyOfFixtures } from "../tools/browser/support.ts";
import { hasBubblewrap } from "../tools/support.ts";

const defaults = await loadSettings({}, process.env);

async function doctor(settings, env) {
  const config = join(dirname(copyOfFixtures()), "runtime.yaml");
  writeFileSync(config, JSON.stringify({ model: "demo", modelsDir: "models", ...settings }));
  const { stdout, code } = await run(["doctor", "--config", config, "--json"], { env });
  return {
    code,
    ...Object.fromEntries(JSON.parse(stdout).map(({ part, state, detail }) => [part, `${state} ${detail}`])),
  };
}

const like = (patterns) =>
  Object.fromEntries(Object.entries(patterns).map(([part, pattern]) => [part, expect.stringMatching(pattern)]));

slowTest("doctor tries each part, with paths that start from the settings file", async () => {
  const settings = {
    tools: ["python", "browser"],
    browser: { folder: "documents" },
    mcpServers: { book: stdioServer() },
  };
  expect(await doctor(settings)).toEqual({
    code: 0,
    ...like({
      device: /^works cpu/,
      kernels: /^works|compiler/,
      model: /^works demo/,
      prices: /^works/,
      database: /^works .*0 rounds, 0 keys/,
      python: /^works (native|embedded).*Python 3/,
      browser: /^works .*searches 4 documents/,
      javascript: /^off .*--tools/,
      shell: /^off .*--tools/,
      "mcp book": /^works 2 tools/,
    }),
  });
});

test("doctor says how to mend each part that fails, and goes on to the next", async () => {
  const dataDir = temporaryFolder();
  writeFileSync(join(dataDir, "runtime.sqlite"), "not a database, but long enough to be taken for one ".repeat(20));
  const settings = {
    model: "gpt-oss-20b",
    tools: ["python", "browser", "javascript", "shell"],
    python: { sandbox: "native" },
    browser: { search: "brave" },
    mcpServers: { gone: { command: "./absent" }, secret: { command: "x", env: { KEY: `\${TEST_UNSET}` } } },
  };
  expect(await doctor(settings, { PATH: temporaryFolder(), RUNTIME_DATA_DIR: dataDir })).toMatchObject({
    code: 1,
    ...like({
      model: /^off .*runtime pull gpt-oss-20b/,
      database: /^fails .*runtime\.sqlite/,
      python: /^fails .*bubblewrap.*auto or embedded/,
      browser: /^fails browser\.searchKey is not set/,
      javascript: /^fails .*only in bubblewrap/,
      shell: /^fails .*native sandbox.*bubblewrap/,
      "mcp gone": /^fails .*absent was not found/,
      "mcp secret": /^fails .*TEST_UNSET, which is not set/,
    }),
  });
});

test("chat --file puts a file in, and saves what comes out where it replaces nothing", async () => {
  const script = [runsPython("open('in.txt', 'a').write('!')"), answers("Done.")];
  const { server } = await serveScript(script, { tools: { python: new PythonTool(defaults.python) } });
  const path = join(temporaryFolder(), "in.txt");
  writeFileSync(path, "otter");
  const { stdout, stderr, code } = await run(["chat", "--url", server.url, "--file", path, "Shout"]);
  expect([stdout, code]).toEqual(["Done.\n", 0]);
  const [, saved] = /^Saved (.*)\n$/.exec(stderr);
  expect([readFileSync(saved, "utf8"), readFileSync(path, "utf8")]).toEqual(["otter!", "otter"]);
  const withFlags = (...flags) => run(["chat", "--url", server.url, "--file", path, ...flags, "Hi"]);
  expect(await withFlags("--file", `${path}.gone`)).toEqual(oneLine(/Cannot read --file/));
  expect(await withFlags("--file", saved)).toEqual(oneLine(/Two files would both be \/mnt\/data\/in\.txt/));
  expect(await withFlags("--tools", "none")).toEqual(oneLine(/Only python can read a --file.*--tools/));
});

test("one answer changes nothing without --approve, and goes on without a server that is down", async () => {
  const [mcp, down] = [await startHttpServer(), await startHttpServer()];
  onTestFinished(() => mcp.stop());
  await down.stop();
  const toolAt = (label, { url }) => new McpTool(label, { url }, { timeoutSeconds: 30 });
  const { server, lastPrompt } = await serveScript([calls("book.note", '{"text":"kelp"}'), answers("Done.")], {
    tools: { down: toolAt("down", down), book: toolAt("book", mcp) },
  });
  const chat = (...flags) => run(["chat", "--url", server.url, ...flags, "Note it"]);
  expect(await chat()).toMatchObject({
    code: 1,
    ...like({ stderr: /^warning: .*"down".*\nerror: .*book\.note.*--approve/ }),
  });
  await chat("--approve", "--tools", "none");
  expect([mcp.log, lastPrompt().includes("namespace")]).toEqual([[], false]);
  expect(await chat("--approve")).toMatchObject({ code: 0, stdout: "Done.\n" });
  expect(mcp.log).toEqual(["kelp"]);
});

test("the table of rounds numbers an approved call 0, as the ledger does", async () => {
  const book = new McpTool("book", stdioServer(), { timeoutSeconds: 60 });
  const { ask } = await serveScript([calls("book.note", '{"text":"kelp"}')], { tools: { book } });
  const tools = [{ type: "mcp", server_label: "book" }];
  const asked = await ask({ tools });
  const input = [{ type: "mcp_approval_response", approval_request_id: asked.output.at(-1).id, approve: true }];
  const approved = await ask({ tools, input, previous_response_id: asked.id });
  expect([asked, approved].map((response) => roundsTable(response).match(/^\d+/gm))).toEqual([["1"], ["0", "1"]]);
});

test.runIf(isSlowTier && hasBubblewrap)(
  "javascript needs no approval, and keeps its state (needs bubblewrap)",
  async () => {
    const script = [calls("javascript.run", '{"code":"globalThis.n = (globalThis.n ?? 0) + 21"}'), answers("Done.")];
    const { ask, server } = await serveScript(script, {
      tools: { javascript: new JavaScriptTool(defaults.javascript) },
    });
    const resultOf = ({ output }) => output.find(({ type }) => type === "mcp_call").output;
    const tools = [{ type: "mcp", server_label: "javascript" }];
    const first = await ask({ tools });
    const second = await ask({ tools, previous_response_id: first.id });
    const fresh = JSON.parse((await run(["chat", "--url", server.url, "--json", "Hi"])).stdout);
    expect([first, second, fresh].map(resultOf)).toEqual(["21", "42", "21"]);
  },
);
