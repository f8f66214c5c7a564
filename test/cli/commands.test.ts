import { once } from "node:events";
import { rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { oneLine, run, runBuilt, start } from "../support/cli.ts";
import { copyOfDemo, DEMO, temporaryFolder } from "../support/files.ts";
import { runInProcess } from "../support/in-process.ts";
import { filesIn, startHub } from "../support/servers/hub.ts";
import { slowTest } from "../support/slow.ts";

const QUICK = ["--model", "demo", "--tools", "none"];

test("chat into a pipe prints the answer alone, and its two rounds are in a ledger that verifies", async () => {
  const env = { RUNTIME_DATA_DIR: temporaryFolder() };
  expect(await runBuilt(["chat", "--model", "demo", "What is 7351 * 482?"], { env })).toEqual({
    stdout: "7351 * 482 = 3543182\n",
    stderr: "",
    code: 0,
  });
  expect(await runBuilt(["audit", "verify"], { env })).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^CONSISTENT: 2 entries/),
  });
});

test("chat reads a piped prompt, and --json prints the response", async () => {
  const { stdout } = await run(["chat", ...QUICK, "--json"], { input: "\ufeffWho are you?\r\n" });
  expect(JSON.parse(stdout)).toMatchObject({
    status: "completed",
    output: [{}, { content: [{ text: expect.stringMatching(/^I am demo/) }] }],
  });
});

test("serve answers chat --url, keeps its port from a second server, logs usage, and stops on SIGTERM", async () => {
  const server = start(["serve", ...QUICK, "--port", "0", "--json"]);
  const log = text(server.stderr);
  const { url } = JSON.parse((await once(createInterface(server.stdout), "line"))[0]);
  const { usage } = JSON.parse((await run(["chat", "--url", `${url}/v1/`, "--json", "Hi"])).stdout);
  expect(await run(["chat", "--url", url, "--model", "small", "Hi"])).toEqual(oneLine(/"small" is not served here/));
  expect(await run(["serve", ...QUICK, "--port", new URL(url).port])).toEqual(
    oneLine(/is in use. Choose another with --port/),
  );
  server.kill("SIGTERM");
  expect(await once(server, "close")).toEqual([0, null]);
  expect((await log).trimEnd().split("\n").map(JSON.parse)).toMatchObject([
    { msg: expect.stringMatching(/^Running on cpu/), placement: { context_tokens: 8192, slots: 8 } },
    { msg: "run settled", reason: "answered", usage },
    { msg: "request refused", status: 400, code: "model_not_found" },
    { msg: "draining" },
  ]);
});

slowTest("pull fetches a repository that chat can then use, and a large one needs --yes", async () => {
  const hub = await startHub("someone/tiny", filesIn(DEMO, "onnx/"));
  const env = { HF_ENDPOINT: hub.url, RUNTIME_MODELS_DIR: temporaryFolder() };
  hub.sizes["onnx/model.onnx.data"] = 1.2e9;
  expect(await run(["pull", "someone/tiny"], { env })).toEqual(oneLine(/1.2 GB.*--yes/));
  hub.sizes = {};
  expect(await run(["pull", "someone/tiny"], { env })).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("is ready"),
    stderr: expect.stringContaining("100%"),
  });
  hub.stop();
  expect((await run(["chat", "--model", "someone/tiny", "--tools", "none", "Hi"], { env })).stdout).toMatch(
    /^I am demo/,
  );
});

test("each download in a process has a progress bar of its own", async () => {
  for (const name of ["someone/first", "someone/second"]) {
    const hub = await startHub(name, filesIn(DEMO, "onnx/"));
    const env = { HF_ENDPOINT: hub.url, RUNTIME_MODELS_DIR: temporaryFolder(), RUNTIME_TOOLS: "none" };
    expect((await runInProcess(["pull", name], { env })).stderr).toMatch(/download .* 100%/);
  }
});

test.each([
  [["--model", "gtp-oss", "Hi"], /no model or folder "gtp-oss". Use gpt-oss-20b/],
  [[...QUICK, "--context", "16", "Hi"], /the context holds 16/],
  [[...QUICK, "--config", "missing.yaml", "Hi"], /Cannot read missing.yaml/],
  [["--model", "models/dmeo", "Hi"], /no model or folder "models\/dmeo"/],
  [["-5 * 3"], /unknown option.*Put -- before/],
  [QUICK, /prompt is empty/],
])("chat %j fails with one line", async (args, message) => {
  expect(await run(["chat", ...args])).toEqual(oneLine(message));
});

test.each([
  ["model.onnx.data", (path) => truncateSync(path, 1000), /model.onnx.data has 1000 of its \d+ bytes/],
  ["model.onnx", (path) => truncateSync(path, 9000), /model.onnx is not a readable ONNX graph/],
  ["tokenizer.json", rmSync, /tokenizer.json is missing/],
  ["tokenizer.json", (path) => writeFileSync(path, "<html>"), /tokenizer.json cannot be read/],
])("a model with a damaged %s fails with one line", async (name, damage, message) => {
  const folder = copyOfDemo();
  damage(join(folder, name));
  expect(await run(["chat", "--model", folder, "Hi"])).toEqual(oneLine(message));
});
