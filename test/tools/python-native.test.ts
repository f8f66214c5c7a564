import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { startTool } from "../../src/runtime/assemble-tools.ts";
import { loadSettings } from "../../src/settings/load.ts";
import { PythonTool } from "../../tools/python/python-tool.ts";
import { temporaryFolder } from "../support/files.ts";
import { slowTest } from "../support/slow.ts";
import {
  closedAfterTest,
  file,
  hasNative,
  hasPackages,
  notebook,
  PYTHON,
  processesBelow,
  SYSTEM_PYTHON,
} from "./support.ts";

const native = (settings) => closedAfterTest(new PythonTool({ ...PYTHON, sandbox: "native", ...settings }));

const eventually = (read) => expect.poll(read, { timeout: 60_000 });
/** Zombies too. */
const unreaped = (some) => some.filter(({ pid }) => existsSync(`/proc/${pid}`));

function stubEnv(name, value) {
  vi.stubEnv(name, value);
  onTestFinished(() => vi.unstubAllEnvs());
}

describe.runIf(process.platform === "linux")("where the native sandbox cannot work", () => {
  slowTest("auto falls back and says what is missing", async () => {
    stubEnv("PATH", temporaryFolder());
    expect(await native({ sandbox: "auto" }).check()).toMatch(
      /^embedded: Python 3.*without numpy.*apt install bubblewrap/,
    );
  });

  test("native fails with the remedy", async () => {
    stubEnv("PATH", temporaryFolder());
    const python = native();
    await expect(python.ready).rejects.toThrow(/no bwrap on PATH.*apt install bubblewrap.*python.sandbox/);
    await expect(python.check()).rejects.toThrow("apt install bubblewrap");
    await expect(notebook(python).run("1")).rejects.toThrow("apt install bubblewrap");
  });

  test.runIf(hasNative).each([
    ["bwrap: setting up uid map: Permission denied", "Allow user namespaces"],
    ["bwrap: Unknown option --size", "0.8 or later"],
  ])("%s is found by trying (needs bubblewrap and python3)", async (complaint, remedy) => {
    const folder = temporaryFolder();
    writeFileSync(join(folder, "bwrap"), `#!/bin/sh\necho '${complaint}' >&2; exit 1`, { mode: 0o755 });
    stubEnv("PATH", folder);
    await expect(native().ready).rejects.toThrow(new RegExp(`${complaint}.*${remedy}`));
  });
});

describe.runIf(hasNative)("the native sandbox (needs bubblewrap and python3)", () => {
  test("auto chooses it, and a missing interpreter is named", async () => {
    expect(await native({ sandbox: "auto" }).check()).toMatch(
      /^native, since .*Python 3\.\d+\.\d+ at \/usr\/bin\/python3/,
    );
    await expect(native({ executable: "/no/python" }).ready).rejects.toThrow(
      /\/no\/python .*not found.*python.executable/,
    );
  });

  test.each([".venv", "."])(
    "a venv at %s in a project shows its packages, and nothing of the project",
    async (place) => {
      const project = temporaryFolder();
      const venv = join(project, place);
      execFileSync(SYSTEM_PYTHON, ["-m", "venv", "--without-pip", venv]);
      const ask = ["-c", "import site; print(site.getsitepackages()[0], end='')"];
      const packages = execFileSync(join(venv, "bin/python"), ask, { encoding: "utf8" });
      writeFileSync(join(packages, "installed.py"), "answer = 42");
      writeFileSync(join(packages, "editable.pth"), project);
      mkdirSync(join(project, "lib"), { recursive: true });
      const secrets = [".env", "lib/keys.py"].map((name) => join(project, name));
      for (const path of secrets) writeFileSync(path, "otter");
      // As a home folder often is.
      chmodSync(project, 0o700);
      stubEnv("PATH", `${join(venv, "bin")}:${process.env.PATH}`);

      const python = native({ executable: null });
      expect(await python.check()).toMatch(/without numpy.* set python.executable/);
      const { output } = notebook(python);
      expect(await output("import installed; installed.answer")).toBe("42");
      expect(await output(`import os; [os.path.exists(path) for path in ${JSON.stringify(secrets)}]`)).toBe(
        "[False, False]",
      );
      expect(await output("open(installed.__file__, 'a')")).toMatch(/Read-only file system|Permission denied/);
    },
  );

  test("a user's own packages show, and the rest of the home folder does not", async () => {
    const home = temporaryFolder();
    stubEnv("HOME", home);
    const packages = execFileSync(SYSTEM_PYTHON, ["-c", "import site; print(site.USER_SITE, end='')"], {
      encoding: "utf8",
    });
    for (const folder of [packages, join(home, ".local/share")]) mkdirSync(folder, { recursive: true });
    writeFileSync(join(packages, "own.py"), "answer = 42");
    expect(await notebook(native()).output(`import os, own; own.answer, os.listdir('${home}/.local')`)).toBe(
      "(42, ['lib'])",
    );
  });

  test("a home folder inside a bound one is covered", async () => {
    const list = "import os; os.listdir('/usr/share/doc') == []";
    expect(await notebook(native()).output(list)).toBe("False");
    stubEnv("HOME", "/usr/share/doc");
    expect(await notebook(native()).output(list)).toBe("True");
  });

  test("a data folder and a configuration file inside a bound folder are covered, and their neighbours are not", async () => {
    stubEnv("HOME", temporaryFolder());
    const packages = execFileSync(SYSTEM_PYTHON, ["-c", "import site; print(site.USER_SITE, end='')"]).toString();
    const [dataDir, config] = [join(packages, "data"), join(packages, "runtime.yaml")];
    mkdirSync(dataDir, { recursive: true });
    for (const path of [config, join(dataDir, "ledger"), join(packages, "own.py")])
      writeFileSync(path, "engineKey: otter");
    const settings = await loadSettings({ config, dataDir, python: { ...PYTHON, sandbox: "native" } }, {});
    const { output } = notebook(closedAfterTest(await startTool("python", settings)));
    expect(await output(`import os; os.system('cd ${packages}; grep -rls otter .');`)).toBe("./own.py");
  });

  test("subprocesses, threads and event loops work, and what they print is in order", async () => {
    const { output } = notebook(native());
    expect(await output("import os; print(1); os.system('echo 2 >&2'); print(3)")).toBe("1\n2\n3");
    expect(
      await output(
        "import multiprocessing as m\ndef square(n): return n * n\nwith m.get_context('fork').Pool(2) as p: r = p.map(square, [2, 3])\nr",
      ),
    ).toBe("[4, 9]");
    expect(await output("import asyncio; asyncio.run(asyncio.to_thread(square, 5))")).toBe("25");
    expect(await output("if os.fork(): os.wait(); print('parent')")).toBe("parent");
    expect(await output("os.mkfifo('pipe'); 1")).toBe("1");
  });

  test("no process inside holds the server's environment, a capability, or a place to write outside the limits", async () => {
    const { output } = notebook(native());
    expect(await output("import os; os.system('cat /proc/*/environ 2>/dev/null | grep -c otter');")).toBe("0");
    expect(await output("os.system('grep -c ^Cap.*[1-9a-f].$ /proc/self/status');")).toBe("0");
    expect(await output("os.system('find / /dev -xdev -writable -type d | sort');")).toBe("/dev/shm\n/mnt/data\n/tmp");
    expect(await output("open('/dev/shm/a', 'wb').write(bytes(49 * 2**20))")).toContain("No space left");
    expect(await output("os.memfd_create('a')")).toContain("Function not implemented");
    expect(await output("os.system('unshare --user true');")).toContain("Function not implemented");
    expect(await output("import socket; socket.socket(socket.AF_PACKET)")).toContain("Address family not supported");
  });

  test("each sandbox has its own count of processes", async () => {
    const python = native();
    const startSome = `
import subprocess
started = []
try:
    for _ in range(20): started.append(subprocess.Popen(['sleep', '600']))
except BlockingIOError: pass
len(started)`;
    // Of the eight, one runs the cells.
    expect([await notebook(python).output(startSome), await notebook(python).output(startSome)]).toEqual(["7", "7"]);
  });

  slowTest("the memory limit is for all processes together, and counts what they share once", async () => {
    const { output } = notebook(native());
    const forks = (work) => `
import os, time
for _ in range(3):
    if os.fork() == 0:
        ${work}
        os._exit(0)
for _ in range(3): os.wait()
'done'`;
    expect(await output(`shared = b'x' * (70 * 2**20)${forks("time.sleep(0.5)")}`)).toBe("'done'");
    expect(await output(`del shared${forks("own = b'x' * (70 * 2**20); time.sleep(600)")}`)).toMatch(
      /Out of memory \(128 MB\).*restarted/,
    );
  });

  test("at rest every process is stopped, and closing the tool ends them all", async () => {
    const python = native({ warm: 0 });
    const { session, output } = notebook(python);
    await output(
      "import subprocess; p = subprocess.Popen(['cat'], stdin=-1, stdout=-1, bufsize=0, start_new_session=True)",
    );
    session.rest();
    // All but bubblewrap's own, outside: its first process, the two of Python, and cat.
    await eventually(() => processesBelow(process.pid).map(({ state }) => state)).toEqual(["S", "T", "T", "T", "T"]);
    expect(await output("p.stdin.write(b'a'); p.stdout.read(1)")).toBe("b'a'");
    await python.close();
    expect(processesBelow(process.pid)).toEqual([]);
    await expect(output("1")).rejects.toThrow("closed");
  });

  test.each(["1", "import os; os._exit(1)"])("a sandbox that ends after %j leaves no orphan to reap", async (last) => {
    const { session, run } = notebook(native({ warm: 0 }));
    await run("1");
    const started = processesBelow(process.pid);
    await run(last);
    await session.close();
    expect(unreaped(started)).toEqual([]);
  });

  slowTest("a sandbox that runs although at rest is ended, and the model is told", async () => {
    const { session, output } = notebook(native({ warm: 0 }));
    await output("import subprocess; subprocess.Popen(['sh', '-c', 'while :; do :; done'])");
    session.rest();
    process.kill(processesBelow(process.pid).at(-1).pid, "SIGCONT");
    await eventually(() => processesBelow(process.pid)).toEqual([]);
    expect(await output("'subprocess' in globals()")).toMatch(/^\[WARN\] Python was restarted.*\nFalse$/);
  });

  slowTest("the pool is filled again, and a spare that died is passed over", async () => {
    const python = native({ warm: 3 });
    await python.ready;
    const jails = () => processesBelow(process.pid).filter(({ parent }) => parent === process.pid);
    await eventually(() => processesBelow(process.pid)).toHaveLength(12);
    expect(jails()).toHaveLength(3);
    const spares = jails();
    for (const { pid } of spares) process.kill(pid, "SIGKILL");
    await eventually(() => unreaped(spares)).toEqual([]);
    expect(await notebook(python).output("1")).toBe("1");
    await eventually(jails).toHaveLength(4);
  });
});

describe.runIf(hasNative)("the processor", () => {
  slowTest("a sandbox that keeps it busy gets a lower priority, and so does a session that it starts", async () => {
    const { output } = notebook(native({ timeoutSeconds: 60 }));
    const before = Number(await output("import os, subprocess, time; os.nice(0)"));
    expect(before).toBeLessThan(10);
    expect(await output("while os.nice(0) < 10: pass\ntime.process_time() > 0.5")).toBe("True");
    if (!existsSync("/proc/self/autogroup")) return;
    const wait = "until grep 'nice 10' /proc/self/autogroup; do sleep 0.1; done";
    const shown = await output(`subprocess.run(${JSON.stringify(wait)}, shell=True, start_new_session=True);`);
    expect(shown).toMatch(/nice 10$/);
  });
});

describe.runIf(hasPackages)("the system's packages (needs numpy, pandas, matplotlib and sympy)", () => {
  const PNG = [0x89, 0x50, 0x4e, 0x47];

  slowTest("they import and work, and open figures come out as PNG files", async () => {
    const python = native({ memoryMb: 1024, processes: 64, diskMb: 256 });
    expect(await python.check()).toContain("with numpy, pandas, matplotlib, sympy");
    const { run, output } = notebook(python);
    expect(await output("import numpy as np; a = np.ones((500, 500)); int((a @ a).sum())")).toBe("125000000");
    expect(await output("import sympy; sympy.factorint(360)")).toBe("{2: 3, 3: 2, 5: 1}");
    const files = [file("sales.csv", "town,sum\nOslo,2\nRome,5\nOslo,4\n"), file("figure-1.png", "the user's")];
    const total = "import pandas as pd; s = pd.read_csv('sales.csv').groupby('town')['sum'].sum(); s.to_dict()";
    expect(await output(total, { files })).toBe("{'Oslo': 6, 'Rome': 5}");

    const drawn = await run(
      "import matplotlib.pyplot as plt\ns.plot.bar(); plt.show(); plt.plot([1, 2]); plt.figure();",
    );
    expect(drawn.output).toBe("[Figure saved as /mnt/data/figure-2.png]\n[Figure saved as /mnt/data/figure-3.png]");
    expect(drawn.files.map(({ name, bytes }) => [name, [...bytes.slice(0, 4)]])).toEqual([
      ["figure-2.png", PNG],
      ["figure-3.png", PNG],
    ]);
    expect(await run("plt.title('$\\\\nonsense$');")).toMatchObject({ failed: true });
    expect(await run("1")).toEqual({ output: "1", failed: false });
  });
});
