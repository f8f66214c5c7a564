/** The shell in the real native sandbox. */
import { afterAll, describe, expect, test } from "vitest";
import { PythonTool } from "../../tools/python/python-tool.ts";
import { ShellTool } from "../../tools/shell/shell-tool.ts";
import { slowTest } from "../support/slow.ts";
import { closedAfterTest, file, hasNative, outside, PYTHON } from "./support.ts";

const { signal } = new AbortController();
let shared: ShellTool | undefined;
afterAll(() => shared?.close());

function openShell(texts = {}) {
  shared ??= new ShellTool(new PythonTool({ ...PYTHON, sandbox: "native", processes: 16 }));
  const python = closedAfterTest(shared.host.tool.open());
  const session = shared.open({}, python);
  const files = Object.entries(texts).map(([name, text]) => ({
    name,
    identity: name,
    read: async () => Buffer.from(text),
  }));
  const call = (name, input) =>
    session.call({ name, input: typeof input === "string" ? input : JSON.stringify(input), files }, signal);
  return {
    call,
    output: async (name, input) => (await call(name, input)).output,
    bash: async (script, more) => (await call("exec", { command: ["bash", "-lc", script], ...more })).command,
    python: async (input) => (await python.call({ input, files }, signal)).output,
  };
}

const patch = (...lines) => ["*** Begin Patch", ...lines, "*** End Patch", ""].join("\n");

describe.runIf(hasNative)("needs bubblewrap and Python", () => {
  test("a command gives its two streams and its exit code, and shares files with python but no variables", async () => {
    const { call, bash, python } = openShell({ "in/a.txt": "otter" });
    await python("import os; x = 1; os.chdir('/tmp'); open('/mnt/data/b', 'w').write('seal')");
    expect(await call("exec", { command: ["bash", "-lc", "cat in/a.txt b | tee c; echo no >&2; exit 3"] })).toEqual({
      output: "otterseal\nno\n[Exit code 3]",
      failed: true,
      command: { stdout: "otterseal", stderr: "no\n", exitCode: 3 },
      files: [file("c", "otterseal")],
    });
    expect(await python("x, open('/mnt/data/c').read()")).toBe("(1, 'otterseal')");
    expect((await bash("pwd; python -c 'print(6 * 7)'", { workdir: "in" })).stdout).toBe("/mnt/data/in\n42\n");
    expect((await call("exec", { cmd: ["echo", "$HOME; `id`"] })).command.stdout).toBe("$HOME; `id`\n");
    expect((await call("exec", { command: "echo a | wc -l" })).command.stdout).toBe("1\n");
    expect((await bash("kill -TERM $$")).exitCode).toBe(143);
    expect((await bash("seq 100000")).stdout).toMatch(/^1\n2\n.*\[\.{3} 587895 characters left out.*\n100000\n$/s);
  });

  test("a timeout ends the command and its children, a job in the background holds nothing up", async () => {
    const { bash, python } = openShell();
    await python("x = 1");
    expect(await bash("echo so far; (sleep 0.4; touch late) & wait", { timeout: 200 })).toEqual({
      stdout: "so far\n",
      stderr: "[ERROR] Timed out after 0.2 seconds.",
      exitCode: null,
    });
    expect(await bash("sleep 100 & sleep 0.3; cat; ls")).toEqual({ stdout: "", stderr: "", exitCode: 0 });
    expect(await python("x")).toBe("1");
  });

  test("a call that cannot be made is a result that names the cause", async () => {
    const { call, output } = openShell();
    expect((await call("exec", { command: ["no-such-program"] })).command).toMatchObject({
      stderr: expect.stringContaining("no-such-program"),
      exitCode: 127,
    });
    expect(await output("exec", { command: ["ls"], workdir: "nowhere" })).toContain("/mnt/data/nowhere");
    expect(await output("exec", { command: ["a\0b"] })).toContain("null byte");
    expect((await call("exec", "{")).command).toMatchObject({
      stderr: expect.stringContaining("not JSON"),
      exitCode: 126,
    });
    expect(await output("exec", {})).toContain('Expected "command"');
    expect(await output("search", { path: "" })).toContain("query");
    expect(await output("remove", {})).toContain('no function "remove"');
    expect(await call("open_file", { path: "a" })).toMatchObject({
      output: expect.stringContaining("No such file"),
      failed: true,
    });
  });

  test("a command reaches no file or server of the host", async () => {
    const { secret, port, connections } = await outside();
    const { stdout, exitCode } = await openShell().bash(`cat ${secret} || echo a >/dev/tcp/127.0.0.1/${port}`);
    expect([stdout, exitCode, connections()]).toEqual(["", 1, 0]);
  });

  test("the repository's functions list, search and open the container's files", async () => {
    const { output } = openShell({ "src/deep/b.py": "def f(x):\n  é = 2\r\nf(1)", "src/z": "f(x\0", ".git/c": "f(x" });
    expect(await output("print_tree", { path: "", depth: 2 })).toBe("/mnt/data/\n  src/\n    deep/\n    z");
    expect(await output("list_dir", { path: "src", depth: 2 })).toBe("deep/\ndeep/b.py\nz");
    expect(await output("search", { path: "", query: "f(x" })).toBe("src/deep/b.py:1:def f(x):");
    expect(await output("search", { path: "src/deep/b.py", query: "f\\(.\\)", max_results: 1 })).toMatch(
      /^src\/deep\/b.py:1:def f\(x\):\n\[There are more/,
    );
    expect(await output("open_file", { path: "src/deep/b.py", line_start: 2, line_end: 9, line_numbers: true })).toBe(
      "     2\t  é = 2\n     3\tf(1)",
    );
    expect(await output("open_file", { path: "/mnt/data/src/deep/b.py", line_start: 7 })).toContain("has 3 lines");
  });

  test("a patch adds, updates, moves and deletes, and keeps what it does not mention", async () => {
    const twice = "class A:\r\n  def f():\r\n    pass\r\nclass B:\r\n  def f():  \r\n    pass\r\nend";
    const { call, bash } = openShell({ "a.py": twice, "old.sh": "x\nx\n", gone: "" });
    await bash("chmod +x old.sh");
    const text = patch(
      ...["*** Add File: new/é.txt", "+one", "+", "+*** two", "*** Delete File: gone"],
      ...["*** Update File: a.py", "@@ class B:", "   def f():", "-    pass", "+    return 1"],
      ...["*** Update File: old.sh", "*** Move to: new.sh", "@@", "-x", "+y", "*** End of File"],
    );
    expect(await call("apply_patch", { patch: text })).toEqual({
      output: "Success. Updated the following files:\nA new/é.txt\nD gone\nM a.py\nM new.sh",
      failed: false,
      files: [
        file("a.py", "class A:\r\n  def f():\r\n    pass\r\nclass B:\r\n  def f():  \r\n    return 1\r\nend"),
        file("new.sh", "x\ny\n"),
        file("new/é.txt", "one\n\n*** two\n"),
      ],
    });
    const asCommand = `apply_patch <<'EOF'\n${patch("*** Delete File: a.py")}EOF\ntest -x new.sh && ls -A`;
    expect((await bash(asCommand)).stdout).toMatch(/D a.py\nnew\nnew.sh\n$/);
  });

  test("a patch with one part that does not fit changes nothing, and says which", async () => {
    const { call } = openShell({ a: "one\n", "d/f": "", c: "class A:\n  x\nclass B:\n  x\nclass C:\n  x\n" });
    const good = ["*** Update File: a", "-one", "+two"];
    for (const [text, cause] of [
      [patch(...good, "@@", "-three"), "a does not have these lines:\nthree"],
      [patch(...good, "*** Delete File: b"), "No such file"],
      [patch(...good, "*** Add File: d", "+x"), "is a folder"],
      [patch(...good, "*** Add File: /usr/lib/x", "+x"), "Read-only"],
      [
        patch("*** Update File: c", "@@ class B:", "-  x", "+  y", "@@ class A:", "-  x", "+  z"),
        "in the order of its lines",
      ],
      [patch("*** Update File: c", "@@ -2,0 +3,1 @@", "+  y"), "line numbers are not used"],
      [["*** Begin Patch", ...good].join("\n"), "*** End Patch"],
    ])
      expect(await call("apply_patch", text)).toEqual({ output: expect.stringContaining(cause), failed: true });
  });

  test("a file that is moved onto a link to itself is not lost", async () => {
    const { call, bash } = openShell({ real: "one\n" });
    await bash("ln -s real link");
    await call("apply_patch", patch("*** Update File: real", "*** Move to: link", "-one", "+two"));
    expect((await bash("cat link")).stdout).toBe("two\n");
  });

  test("its self-test names bash", async () => {
    openShell();
    expect(await shared.check()).toMatch(/^bash \d.*native/);
  });
});

slowTest("without the native sandbox it says so, at its start, in its self-test and in a call", async () => {
  const tool = closedAfterTest(new ShellTool(new PythonTool({ ...PYTHON, sandbox: "embedded" })));
  const cause = /only in the native sandbox\. python\.sandbox asks/;
  await expect(tool.ready).rejects.toThrow(cause);
  await expect(tool.check()).rejects.toThrow(cause);
  await expect(tool.open().call({ name: "exec", input: '{"command":"ls"}' }, signal)).rejects.toThrow(cause);
});
