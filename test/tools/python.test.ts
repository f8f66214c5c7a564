import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { PythonTool } from "../../tools/python/python-tool.ts";
import { temporaryFolder } from "../support/files.ts";

process.env.TEST_SECRET = "otter";
const LIMITS = { timeoutSeconds: 60, memoryMb: 128, outputCharacters: 1000, sandboxes: 2 };
const python = new PythonTool(LIMITS);
afterAll(() => python.close());

function notebook(tool = python) {
  const session = tool.open();
  onTestFinished(() => session.close());
  const run = (code, signal = new AbortController().signal) => session.call(code, signal);
  return { session, run, output: async (code) => (await run(code)).output };
}

test("a run keeps its state and files, and sees output as a notebook shows it", async () => {
  const { run, output } = notebook();
  expect(await run("x = 7351\nprint('é', end=' ')\nx * 482")).toEqual({ output: "é 3543182", failed: false });
  expect(await output("open('/mnt/data/a.txt', 'w').write('kept'); y = 1")).toMatch(/^\[WARN\].*print\(\)/);
  expect(await output("open('a.txt').read(), x")).toBe("('kept', 7351)");
  expect(await output("import asyncio\nawait asyncio.sleep(0)\n'awaited'")).toBe("'awaited'");
  expect(await run("print('before')\n1 / 0")).toEqual({
    output: expect.stringMatching(
      /^before\nTraceback.*\n {2}File "<cell 5>", line 2.*\n {4}1 \/ 0\n.*\nZeroDivisionError: division by zero$/,
    ),
    failed: true,
  });
  expect(await output("def f(:")).toContain("SyntaxError");
  expect(await output("print('a\\u2028b')")).toBe("a\u2028b");
  expect(await output("import os; os.system('ls')")).toContain("OSError");
  expect(await output("import functools\n@functools.cache\ndef deep(n): return n and deep(n - 1) + 1\ndeep(950)")).toBe(
    "950",
  );
  expect(await output("deep(5000)")).toContain("RecursionError");
  expect(await output("input()")).toContain("EOFError");
  expect(await output("exit()")).toContain("SystemExit");
  expect(await output("print('a' * 3000 + 'z')")).toBe(
    `${"a".repeat(500)}\n[... 2002 characters left out ...]\n${"a".repeat(498)}z`,
  );
});

test("runs share nothing, not even random numbers", async () => {
  const [first, second] = [notebook(), notebook()];
  const draw = "import random, os; random.random()";
  expect(await first.output(`x = 1; open('a', 'w').close(); ${draw}`)).not.toBe(await second.output(draw));
  expect(await second.output("'x' in globals(), os.listdir('/mnt/data')")).toBe("(False, [])");
});

test("code reaches no host file, variable or server, even through JavaScript", async () => {
  const folder = temporaryFolder();
  const [secret, planted] = [join(folder, "secret.json"), join(folder, "planted")];
  writeFileSync(secret, '"otter"');
  let connections = 0;
  const server = createServer((_, reply) => reply.end("otter")).on("connection", () => connections++);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());

  const { output } = notebook();
  const inJavaScript = (code) => output(`import js\nawait js.eval(${JSON.stringify(`(async () => ${code})()`)})`);
  expect(await inJavaScript("6 * 7")).toBe("42");
  expect(await output(`open(${JSON.stringify(secret)}).read()`)).toContain("FileNotFoundError");
  expect(await output("import os; os.environ.get('TEST_SECRET', 'unset')")).toBe("'unset'");
  expect(await inJavaScript(`Deno.readTextFile(${JSON.stringify(secret)})`)).toContain("Requires read access");
  expect(await inJavaScript(`import(${JSON.stringify(`file://${secret}`)}, { with: { type: "json" } })`)).toContain(
    "Requires read access",
  );
  expect(await inJavaScript(`Deno.writeTextFile(${JSON.stringify(planted)}, "x")`)).toContain("Requires write access");
  expect(await inJavaScript('Deno.env.get("TEST_SECRET")')).toContain("Requires env access");
  expect(await inJavaScript(`fetch("http://127.0.0.1:${server.address().port}")`)).toContain("Requires net access");
  expect(await inJavaScript('caches.open("a")')).toContain("Failed to create");
  expect([connections, existsSync(planted)]).toEqual([0, false]);
});

test("running out of memory, or crashing, is a result, and the next call works", async () => {
  const { output } = notebook();
  expect(await output("x = 1\nbytearray(200 * 2**20)")).toContain("MemoryError");
  expect(await output("x")).toBe("1");
  expect(await output("f = open('big', 'wb')\nfor _ in range(100): f.write(b'x' * 2**24)")).toMatch(
    /Out of memory \(128 MB\).*restarted/,
  );
  expect(await output("import os; os._exit(1)")).toMatch(/crashed.*restarted/);
  expect(
    await output(
      "import sys, functools; sys.setrecursionlimit(10**7); print('so far')\n@functools.cache\ndef f(n): return f(n + 1)\nf(0)",
    ),
  ).toMatch(/^so far\n.*(stack|RecursionError)/s);
  expect(await output("'x' in globals()")).toBe("False");
});

test("a timeout keeps the state, unless the code will not stop", async () => {
  const impatient = new PythonTool({ ...LIMITS, timeoutSeconds: 2 });
  onTestFinished(() => impatient.close());
  const { run, output } = notebook(impatient);
  expect(await run("x = 1\nprint('started')\nwhile True: pass")).toEqual({
    output: expect.stringMatching(/^started\n.*Timed out after 2 seconds\.$/s),
    failed: true,
  });
  expect(await output("import time; time.sleep(600)")).toMatch(/Timed out after 2 seconds\.$/);
  expect(await output("x")).toBe("1");
  expect(await output("import signal; signal.signal(signal.SIGINT, lambda *_: None)\nwhile True: pass")).toMatch(
    /Timed out.*restarted/,
  );
});

test("cancelling ends a call, running or waiting for a place, and frees the place", async () => {
  const [first, second, third, fourth] = [notebook(), notebook(), notebook(), notebook()];
  await Promise.all([first.run("1"), second.run("1")]);
  const [running, waiting] = [new AbortController(), new AbortController()];
  const endless = first.run("while True: pass", running.signal);
  const [abandoned, patient] = [third.run("1", waiting.signal), fourth.output("4")];
  waiting.abort();
  await expect(abandoned).rejects.toThrow(/abort/);
  running.abort();
  await expect(endless).rejects.toThrow(/abort/);
  expect(await patient).toBe("4");
});
