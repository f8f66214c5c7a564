/** What holds in both sandboxes. */

import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { PythonTool } from "../../tools/python/python-tool.ts";
import { slowTest } from "../support/slow.ts";
import { closedAfterTest, file, notebook, outside, PYTHON } from "./support.ts";

/** `tool()` is the PythonTool that these tests share. */
export function testBehaviour(sandbox, tool) {
  // Each embedded session takes a second to start.
  const nativeOrSlow = sandbox === "native" ? test : slowTest;

  test("a session keeps its state and files, and sees output as a notebook shows it", async () => {
    const { run, output } = notebook(tool());
    expect(await run("x = 7351\nprint('é', end=' ')\nx * 482")).toEqual({ output: "é 3543182", failed: false });
    expect(await output("import pathlib; _ = pathlib.Path('/mnt/data/a.txt').write_text('kept')")).toMatch(
      /^\[WARN\].*print\(\)/,
    );
    expect(await output("open('a.txt').read(), x")).toBe("('kept', 7351)");
    expect(await output("import asyncio\nawait asyncio.sleep(0)\n'awaited'")).toBe("'awaited'");
    expect(await run("print('before')\n1 / 0")).toEqual({
      output: expect.stringMatching(
        /^before\nTraceback.*\n {2}File "<cell 5>", line 2.*\n {4}1 \/ 0\n(.*\n)?ZeroDivisionError: division by zero$/,
      ),
      failed: true,
    });
    expect(await output("def f(:")).toMatch(/^ {2}File "<cell 6>".*SyntaxError/s);
    expect(await output("%matplotlib inline\nprint(1)\n2;")).toBe("1");
    expect(await output("print('a\\u2028b')")).toBe("a\u2028b");
    expect(await output("import os, sys; print('a', file=sys.stderr); os.write(1, b'\\xff\\n');")).toBe("a\n\ufffd");
    expect(await output("os.getuid() > 0")).toBe("True");
    const memoised = "import functools\n@functools.cache\ndef deep(n): return n and deep(n - 1) + 1\ndeep(450)";
    expect(await output(memoised)).toBe("450");
    expect(await output("deep(5000)")).toContain("RecursionError");
    expect(await output("input()")).toContain("EOFError");
    expect(await output("exit()")).toContain("SystemExit");
    expect(await output("x")).toBe("7351");
  });

  nativeOrSlow("of a flood of output, the start and the end are kept", async () => {
    const { output } = notebook(tool());
    expect(await output("print('a' * 3000 + 'z')")).toBe(
      `${"a".repeat(500)}\n[... 2002 characters left out ...]\n${"a".repeat(498)}z`,
    );
    expect(await output("for _ in range(200): print('\\0' * 99_999)")).toContain("[... 19999000 characters left out");
    expect(await output("print('🦦' * 3000)")).toMatch(/^(🦦){250,}\n\[\.{3} \d+ char.*\n(🦦){249,}$/u);
  });

  nativeOrSlow("sessions share nothing, not even random numbers", async () => {
    const [first, second] = [notebook(tool()), notebook(tool())];
    const draw = "import random, os; random.random()";
    expect(await first.output(`x = 1; open('a', 'w').close(); ${draw}`)).not.toBe(await second.output(draw));
    expect(await second.output("'x' in globals(), os.listdir('/mnt/data')")).toBe("(False, [])");
  });

  nativeOrSlow("files go in, and those that a call made or changed come out", async () => {
    const { run } = notebook(tool());
    const everyByte = { name: "in/all bytes é.bin", bytes: Uint8Array.from({ length: 256_000 }, (_, at) => at) };
    const files = [everyByte, file("a.txt", "one"), file("empty", "")];
    // A thousand times 0 + 1 + … + 255.
    expect(await run("sum(open('in/all bytes é.bin', 'rb').read())", { files })).toEqual({
      output: "32640000",
      failed: false,
    });
    const write = (name, text) => `with open('${name}', 'w') as f: f.write('${text}')\n`;
    for (const text of ["two", "six", "ten"])
      expect((await run(write("a.txt", text))).files).toEqual([file("a.txt", text)]);
    expect((await run("import os; os.rename('in', 'out'); os.remove('empty')")).files).toEqual([
      { ...everyByte, name: "out/all bytes é.bin" },
    ]);
    expect(await run(`${write("b", "")}${write("/tmp/c", "c")}1 / 0`)).toMatchObject({
      failed: true,
      files: [file("b", "")],
    });
    expect(await run(`${write("helper.py", "n = 4")}import helper; helper.n`)).toEqual({
      output: "4",
      failed: false,
      files: [file("helper.py", "n = 4")],
    });
    expect(await run("open('a.txt').read()", { files: [file("a.txt", "new")] })).toEqual({
      output: "'new'",
      failed: false,
    });
    await expect(run("1", { files: [file("../a", "")] })).rejects.toThrow('"../a" is not a path below /mnt/data');
  });

  nativeOrSlow("links stay behind, and the model is told of files that are left out", async () => {
    const { run } = notebook(tool());
    const links =
      "import os\nos.mkdir('/tmp/d'); open('/tmp/d/f', 'w').close()\nos.symlink('/tmp/d/f', 'f'); os.symlink('/tmp/d', 'd')";
    expect(await run(`${links}\nos.path.exists('d/f')`)).toEqual({ output: "True", failed: false });

    const many = await run("for n in range(27): open(f'{n:02}', 'w').close()");
    expect(many.files).toHaveLength(20);
    expect(many.output).toMatch(/at most 20 .* 32 MB. Left out: 20, 21, 22, 23, 24 and 2 more.$/);
    expect(
      await run("with open('big', 'wb') as f: f.write(bytes(33 * 2**20))\nopen('small', 'w').close()"),
    ).toMatchObject({
      output: expect.stringMatching(/Left out: big\.$/),
      files: [file("small", "")],
    });
    expect(await run("open('..\\\\up', 'w').close()")).toEqual({
      output: expect.stringMatching(/plainer names.*up/),
      failed: false,
    });
    // Of the 48 MB, `big` has left 15.
    const files = [20, 49, 1].map((megabytes) => ({
      name: `in${megabytes}`,
      bytes: new Uint8Array(megabytes * 2 ** 20),
    }));
    expect((await run("import glob; glob.glob('in*')", { files })).output).toMatch(
      /^\['in1'\]\n\[WARN\].* 48 MB.* in49\.\n\[WARN\].* in20 \(No space left on device\)\.$/,
    );
  });

  nativeOrSlow("a crash is a result that no other session notices, and the given files are there again", async () => {
    const [{ run, output }, other] = [notebook(tool()), notebook(tool())];
    await other.run("y = 2");
    await run("x = 1; open('own', 'w').close()", { files: [file("given", "text")] });
    expect(await run("import os; print('so far'); os._exit(1)")).toEqual({
      output: expect.stringMatching(/^so far\n.*crashed.*restarted/s),
      failed: true,
      stateLost: true,
    });
    expect(await output("import os; 'x' in globals(), os.listdir(), open('given').read()")).toBe(
      "(False, ['given'], 'text')",
    );
    const bottomless =
      "import sys, functools; sys.setrecursionlimit(10**7)\n@functools.cache\ndef f(n): return f(n + 1)\nf(0)";
    expect(await run(bottomless)).toMatchObject({ failed: true });
    expect([await output("1"), await other.output("y")]).toEqual(["1", "2"]);
  });

  nativeOrSlow("code reaches no file, variable or server of the host", async () => {
    const { secret, planted, port, connections } = await outside();
    const { run, output } = notebook(tool());
    expect(await output(`open(${JSON.stringify(secret)}).read()`)).toContain("FileNotFoundError");
    expect(await output(`open(${JSON.stringify(planted)}, 'w')`)).toContain("FileNotFoundError");
    expect(await output("import os; os.environ.get('TEST_SECRET', 'unset')")).toBe("'unset'");
    const request = `import urllib.request; urllib.request.urlopen('http://127.0.0.1:${port}', timeout=2).read()`;
    expect(await run(request)).toMatchObject({ failed: true });
    expect([connections(), existsSync(planted)]).toEqual([0, false]);
  });

  nativeOrSlow("a full memory or disk is an exception, and the state is kept", async () => {
    const { output } = notebook(tool());
    expect(await output("x = 1\nlen(bytearray(60 * 2**20))")).toBe("62914560");
    expect(await output("bytearray(200 * 2**20)")).toContain("MemoryError");
    const fill = (path) => `
import os
with open('${path}', 'wb', buffering=0) as f:
    try:
        for n in range(60): f.write(b'x' * 2**20)
    except OSError as error: print(n, error.strerror)
os.remove('${path}')`;
    for (const path of ["/mnt/data/a", "/tmp/a"]) expect(await output(fill(path))).toBe("48 No space left on device");
    expect(await output("x")).toBe("1");
  });

  slowTest("a call that takes too long is stopped, and the state is kept", async () => {
    const { output } = notebook(closedAfterTest(new PythonTool({ ...PYTHON, sandbox, timeoutSeconds: 2 })));
    expect(await output("x = 1; import time; time.sleep(600)")).toMatch(/Timed out after 2 seconds\.$/);
    expect(await output("x")).toBe("1");
  });

  slowTest("a timeout keeps the state, unless the code will not stop", async () => {
    const { run, output } = notebook(closedAfterTest(new PythonTool({ ...PYTHON, sandbox, timeoutSeconds: 2 })));
    expect(await run("x = 1\nprint('started')\nwhile True: pass")).toEqual({
      output: expect.stringMatching(/^started\n.*KeyboardInterrupt\n\[ERROR\] Timed out after 2 seconds\.$/s),
      failed: true,
    });
    for (const code of [
      "import time; time.sleep(600)",
      "import asyncio; await asyncio.sleep(600)",
      "while True: print(1)",
    ])
      expect(await output(code)).toMatch(/Timed out after 2 seconds\.$/);
    expect(await output("await asyncio.sleep(0, x)")).toBe("1");
    expect(await output("import signal; signal.signal(signal.SIGINT, lambda *_: None)\nwhile True: pass")).toMatch(
      /Timed out.*restarted/,
    );
  });

  slowTest("code that has to be killed keeps what it printed, to the last unfinished line", async () => {
    const { output } = notebook(closedAfterTest(new PythonTool({ ...PYTHON, sandbox, timeoutSeconds: 1 })));
    expect(await output("print('earlier')")).toBe("earlier");
    // A loop in C looks for no signal, or only in some versions of Python.
    const deaf = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)\n";
    expect(await output(`${deaf}print('start'); print('half', end=''); sum(range(10**11))`)).toMatch(
      /^start\nhalf\n\[ERROR\] Timed out after 1 seconds\. Python was restarted/,
    );
  });

  slowTest("the largest sandbox is ended when all together pass their memory, and keeps its output", async () => {
    const totalMemoryMb = sandbox === "native" ? 256 : 800;
    const shared = closedAfterTest(new PythonTool({ ...PYTHON, sandbox, memoryMb: 1024, totalMemoryMb }));
    const [small, large] = [notebook(shared), notebook(shared)];
    await small.run("x = 1");
    const hoard = `import time; print('start'); time.sleep(0.5); y = b'x' * (${totalMemoryMb} * 2**20); time.sleep(600)`;
    expect(await large.output(hoard)).toMatch(
      new RegExp(`^start\n.ERROR. Out of memory .${totalMemoryMb} MB for all sandboxes together`),
    );
    expect(await small.output("x")).toBe("1");
  });

  nativeOrSlow("cancelling ends a call, running or waiting for a place, and frees the place", async () => {
    const [first, second, third, fourth] = [1, 2, 3, 4].map(() => notebook(tool()));
    await Promise.all([first.run("1"), second.run("1")]);
    const [running, waiting] = [new AbortController(), new AbortController()];
    const endless = first.run("while True: pass", running);
    const [abandoned, patient] = [third.run("1", waiting), fourth.output("4")];
    waiting.abort();
    await expect(abandoned).rejects.toThrow(/abort/);
    running.abort();
    await expect(endless).rejects.toThrow(/abort/);
    expect(await patient).toBe("4");
    await expect(first.run("1")).rejects.toThrow("closed");
  });

  test.runIf(sandbox === "native")(
    "a call that waits too long is an error, and its files go with the next",
    async () => {
      const single = closedAfterTest(new PythonTool({ ...PYTHON, sandbox, sandboxes: 1, waitSeconds: 0.05 }));
      const [holder, late] = [notebook(single), notebook(single)];
      await holder.run("1");
      expect(await late.run("2", { files: [file("a.txt", "otter")] })).toEqual({
        output: "[ERROR] No sandbox came free in time, so the code was not run.",
        failed: true,
      });
      await holder.session.close();
      expect(await late.output("print(open('a.txt').read())")).toContain("otter");
    },
  );

  nativeOrSlow("a session at rest keeps its state, gives up its place, and waits for one again", async () => {
    const [first, second, third] = [1, 2, 3].map(() => notebook(tool()));
    await Promise.all([first.run("x = 1"), second.run("x = 2")]);
    const waiting = third.output("3");
    first.session.rest();
    expect(await waiting).toBe("3");

    const order = [];
    const woken = first.output("x").then((output) => order.push(output));
    order.push(await second.output("x"), await third.output("3"));
    second.session.rest();
    await woken;
    expect(order).toEqual(["2", "3", "1"]);
  });
}
