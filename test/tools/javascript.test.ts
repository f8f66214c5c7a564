import { once } from "node:events";
import { existsSync } from "node:fs";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { JavaScriptTool, javaScriptJail } from "../../tools/javascript/javascript-tool.ts";
import { findBubblewrap, spawnJail } from "../../tools/sandbox/bubblewrap.ts";
import { temporaryFolder } from "../support/files.ts";
import { slowTest } from "../support/slow.ts";
import { closedAfterTest, hasBubblewrap, LIMITS, notebook, outside } from "./support.ts";

const asCall = (code) => ({ name: "run", input: JSON.stringify({ code }) });

test("without bubblewrap the tool is unavailable, says so, and runs nothing", async () => {
  vi.stubEnv("PATH", temporaryFolder());
  onTestFinished(() => vi.unstubAllEnvs());
  const tool = closedAfterTest(new JavaScriptTool(LIMITS));
  for (const attempt of [
    () => tool.ready,
    () => tool.check(),
    () => tool.list(),
    () => notebook(tool, asCall).run("1"),
  ])
    await expect(attempt()).rejects.toThrow(/unavailable, since it runs only in bubblewrap/);
});

describe.runIf(hasBubblewrap)("javascript (needs bubblewrap)", () => {
  let tool: JavaScriptTool;
  beforeAll(() => {
    tool = new JavaScriptTool(LIMITS);
  });
  afterAll(() => tool.close());

  test("it has one function, and bad arguments are a result", async () => {
    expect(await tool.check()).toMatch(/vm2 .* bubblewrap/);
    expect((await tool.list()).functions).toMatchObject([
      { name: "run", parameters: { properties: { code: { type: "string" } }, required: ["code"] } },
    ]);
    const { run } = notebook(tool, (call) => call);
    for (const [call, problem] of [
      [{ name: "run", input: "6 * 7" }, "not JSON"],
      [{ name: "run", input: '{"code": 42}' }, 'no string under "code"'],
      [{ name: "run", input: "null" }, 'no string under "code"'],
      [{ name: "eval", input: '{"code": "1"}' }, 'no function "eval"'],
    ])
      expect(await run(call)).toEqual({ output: expect.stringContaining(problem), failed: true });
  });

  test.each([
    [["const x = 7351", "console.log('é', [1, { a: 2n }]); x * 482"], "é [ 1, { a: 2n } ]\n3543182"],
    [["const x = 1; class A {}", "const x = 2; class A { y = x }; new A()"], "A { y: 2 }"],
    [["let x = 1; var y = 2", "let x; var y; [x, y]"], "[ undefined, 2 ]"],
    [["const { a, b: [c] } = await { a: 1, b: [2] }, d = 3\nfunction f() { return a + c + d }", "f()"], "6"],
    [["'use strict'\nlet x = await 1 // one\nclass A {}", "[x, new A()]"], "[ 1, A {} ]"],
    [["let n = 0\nfor await (const each of [1, 2]) n += each\nn // three"], "3"],
    [["async function f() { return await 4 }\nf()"], "4"],
    [["new Map([[1, new Set(['a'])]])"], "Map (1) {1 => Set (1) {'a'}}"],
    [["console.error('%s: %d%%', 'a', 5, null)"], "a: 5% null"],
    [["setTimeout(console.log, 5, 'b'); clearTimeout(setTimeout(console.log, 1, 'x')); console.log('a')"], "a\nb"],
    [["let n = 0; const id = setInterval(() => ++n === 3 && clearInterval(id), 1)", "n"], "3"],
    [["for (let n = 0; n < 3; n++) n"], "[WARN] The code ran and printed nothing. Use console.log() to see a value."],
    [
      ["console.log('a'.repeat(3000) + 'z')"],
      `${"a".repeat(500)}\n[... 2002 characters left out ...]\n${"a".repeat(498)}z`,
    ],
  ])("the cells %j show what a notebook would", async (cells, expected) => {
    const { run } = notebook(tool, asCall);
    for (const code of cells.slice(0, -1)) await run(code);
    expect(await run(cells.at(-1))).toEqual({ output: expected, failed: false });
  });

  test("an error is a result, with its place, and the state is kept", async () => {
    const { run, output } = notebook(tool, asCall);
    expect(
      await run("const x = 1\nfunction f() {\n  throw new RangeError('no')\n}\nconsole.log('before'); f()"),
    ).toEqual({
      output: "before\nRangeError: no\n    at f <cell 1>:3\n    at <cell 1>:5",
      failed: true,
    });
    for (const [code, expected] of [
      ["1 +", "SyntaxError"],
      ["throw { a: 1 }", "Uncaught { a: 1 }"],
      ["await Promise.reject(new Error('later'))", "Error: later"],
      ["setTimeout(() => null.a)", "TypeError"],
      ["await new Promise(() => {})", "nothing will settle"],
      ["({ get a() { throw new Error('getter') } })", "Error: getter"],
      ["(function f() { f() })()", "Maximum call stack"],
      ["require('node:fs')", "require is not defined"],
      ["process.env", "process is not defined"],
    ])
      expect(await run(code)).toEqual({ output: expect.stringContaining(expected), failed: true });
    expect(await output("(async () => { throw new Error('lost') })(); x")).toBe("Uncaught (in promise) Error: lost\n1");
    for (const code of [
      "Promise.resolve().then(() => { throw new Error('lost') })",
      "if (!x) {} else(Promise.reject(new Error('lost'))).then(() => {})",
      "const load = () => Promise.reject(new Error('lost'))\nload()",
      "setTimeout(() => { Promise.reject(new Error('lost')).finally(() => {}) })",
    ])
      expect(await output(`${code}; x`)).toBe("Uncaught (in promise) Error: lost\n1");
    expect(await output("Promise.reject(1).catch(() => {}); x")).toBe("1");
    expect(await notebook(tool, asCall).output("typeof x")).toBe("'undefined'");
  });

  slowTest("a call that takes too long is stopped, and the state is kept", async () => {
    const limits = { ...LIMITS, timeoutSeconds: 1 };
    const { output } = notebook(closedAfterTest(new JavaScriptTool(limits)), asCall);
    expect(await output("const x = 1; await new Promise(() => setTimeout(() => {}, 1e6))")).toBe(
      "[ERROR] Timed out after 1 seconds.",
    );
    expect(await output("x")).toBe("1");
  });

  slowTest("a timeout keeps the state, unless the code loops after an await", async () => {
    const { session, output } = notebook(closedAfterTest(new JavaScriptTool({ ...LIMITS, timeoutSeconds: 1 })), asCall);
    const late = "[ERROR] Timed out after 1 seconds.";
    expect(await output("const x = 1; console.log('started'); for (;;);")).toBe(`started\n${late}`);
    for (const code of ["await new Promise((resolve) => setTimeout(resolve, 1e6))", "setTimeout(() => { for (;;); })"])
      expect(await output(code)).toBe(late);
    expect(await output("for (;;) console.log('flood')")).toMatch(/characters left out.*seconds\.$/s);
    session.rest();
    expect(await output("x")).toBe("1");
    expect(await output("console.log('start'); await 0; for (;;);")).toMatch(/^start\n.*Timed out.*restarted/);
    expect(await output("typeof x")).toBe("'undefined'");
    expect(await output("await 0; for (let n = 0; n < 5000; n++) console.log(); for (;;);")).toMatch(
      /Any further output was lost.*Timed out/s,
    );
  });

  slowTest("the memory limit holds, on the heap and off it, and no other session notices", async () => {
    const [{ output }, other] = [notebook(tool, asCall), notebook(tool, asCall)];
    await other.run("const y = 2");
    expect(await output("new Uint8Array(64 * 2 ** 20).fill(1).length")).toBe("67108864");
    expect(await output("new Uint8Array(400 * 2 ** 20).fill(1).length")).toContain("allocation failed");
    expect(await output("Array.from({ length: 50 }, () => new Array(1e6).fill(0.5)).length")).toMatch(
      /Out of memory \(128 MB\).*restarted/,
    );
    expect([await output("1"), await other.output("y")]).toEqual(["1", "2"]);
  });

  test("plain Node in the same jail, as if vm2 were not there, reaches nothing and meets the limits", async () => {
    const { secret, planted, port, connections } = await outside();
    const script = `
      const fs = require("fs"), { spawn } = require("child_process"), { once } = require("events");
      const codeOf = async (act) => { try { await act(); return "allowed" } catch (error) { return (error.cause ?? error).code } };
      (async () => {
        const seen = {
          read: await codeOf(() => fs.readFileSync(${JSON.stringify(secret)})),
          write: await Promise.all(${JSON.stringify([planted, "/a", "/dev/shm/a", "/sandbox/a"])}.map((path) => codeOf(() => fs.writeFileSync(path, "x")))),
          variable: process.env.TEST_SECRET ?? "unset",
          server: await codeOf(() => once(require("net").connect(${port}, "127.0.0.1"), "connect")),
          processes: await codeOf(async () => { for (let n = 0; n < 20; n++) await once(spawn("sleep", ["600"]), "spawn") }),
        };
        process.stdout.write(JSON.stringify(seen), () => process.exit());
      })()`;
    const child = spawnJail(findBubblewrap(), { ...javaScriptJail(LIMITS), command: [process.execPath, "-e", script] });
    const [seen] = await Promise.all([text(child.stdout), once(child, "exit")]);
    expect(JSON.parse(seen)).toEqual({
      read: "ENOENT",
      write: ["ENOENT", "EROFS", "EROFS", "EROFS"],
      variable: "unset",
      server: "ECONNREFUSED",
      processes: "EAGAIN",
    });
    expect([connections(), existsSync(planted)]).toEqual([0, false]);
  });
});
