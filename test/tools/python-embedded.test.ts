import { existsSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import { PythonTool } from "../../tools/python/python-tool.ts";
import { isSlowTier, slowTest } from "../support/slow.ts";
import { testBehaviour } from "./python-behaviour.ts";
import { notebook, outside, PYTHON, processesBelow } from "./support.ts";

const python = new PythonTool({ ...PYTHON, sandbox: "embedded", warm: 4 });
afterAll(() => python.close());
const inJavaScript = (code) => `import js\nawait js.eval(${JSON.stringify(`(async () => ${code})()`)})`;

test.runIf(isSlowTier && process.platform === "linux")("two spares are kept, however many are asked for", async () => {
  await python.ready;
  await expect.poll(() => processesBelow(process.pid), { timeout: 60_000 }).toHaveLength(2);
});

test("code reaches no host file, variable, server or program, even through JavaScript", async () => {
  const { secret, planted, port, connections } = await outside();
  const { output } = notebook(python);
  const js = (code) => output(inJavaScript(code));
  expect(await js("6 * 7")).toBe("42");
  expect(await js(`Deno.readTextFile(${JSON.stringify(secret)})`)).toContain("Requires read access");
  expect(await js(`import(${JSON.stringify(`file://${secret}`)}, { with: { type: "json" } })`)).toContain(
    "Requires read access",
  );
  expect(await js(`Deno.writeTextFile(${JSON.stringify(planted)}, "x")`)).toContain("Requires write access");
  expect(await js('Deno.env.get("TEST_SECRET")')).toContain("Requires env access");
  expect(await js(`fetch("http://127.0.0.1:${port}")`)).toContain("Requires net access");
  expect(await js('caches.open("a")')).toContain("Failed to create");
  expect(await js('new Deno.Command("/bin/true").output()')).toContain("Requires run access");
  for (const code of ["import os; os.system('true')", "os.fork()", "import subprocess; subprocess.run('true')"])
    expect(await output(code)).toContain("OSError");
  expect([connections(), existsSync(planted)]).toEqual([0, false]);
});

slowTest("memory taken through JavaScript counts too", async () => {
  const hoard =
    "{ const all = []; while (all.length < 50) all.push(new Uint8Array(2 ** 24).fill(1)); await new Promise(() => {}) }";
  expect(await notebook(python).output(`print('start')\n${inJavaScript(hoard)}`)).toMatch(
    /^start\n.*Out of memory \(128 MB\).*restarted/,
  );
});

slowTest("timers that a cell left behind do not fire at rest", async () => {
  const [{ session, output }, clock] = [notebook(python), notebook(python)];
  await output(inJavaScript("{ globalThis.ticks = []; setInterval(() => ticks.push(Date.now()), 1) }"));
  session.rest();
  const [from, to] = JSON.parse(
    await clock.output("import time; time.sleep(0.3); t = time.time(); time.sleep(0.1); [t, time.time()]"),
  );
  await output("import asyncio; await asyncio.sleep(0.01)");
  const ticks = JSON.parse(await output("print(js.JSON.stringify(js.ticks.slice(-60)))"));
  expect(ticks.filter((at) => at > from * 1000 && at < to * 1000)).toEqual([]);
  expect(ticks.at(-1)).toBeGreaterThan(to * 1000);
});

slowTest("deep recursion through C has room", async () => {
  const memoised = "import functools\n@functools.cache\ndef deep(n): return n and deep(n - 1) + 1\ndeep(950)";
  expect(await notebook(python).output(memoised)).toBe("950");
});

testBehaviour("embedded", () => python);
