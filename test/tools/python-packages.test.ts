/** The default packages, with tiny wheels from an index on loopback in place of the real ones. */
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { chooseSandbox } from "../../tools/python/choose.ts";
import { LazyInstaller } from "../../tools/python/packages/first-need.ts";
import { Packages } from "../../tools/python/packages/packages.ts";
import { PINS, selectPins } from "../../tools/python/packages/pinned.ts";
import { PythonTool } from "../../tools/python/python-tool.ts";
import { temporaryFolder } from "../support/files.ts";
import { makeWheel, useIndex } from "../support/servers/wheels.ts";
import { isSlowTier, slowTest } from "../support/slow.ts";
import { closedAfterTest, hasNative, notebook, PYTHON, SYSTEM_PYTHON } from "./support.ts";

const OTTER = makeWheel("otter-1.0-py3-none-any.whl", {
  "otter/__init__.py": "legs = 4",
  "otter-1.0.data/purelib/kelp.py": "",
  "otter-1.0.data/scripts/script.py": "",
});
const NEVER = new AbortController().signal;

/** A Python with no packages of its own. */
function makeVenv() {
  const venv = temporaryFolder();
  execFileSync(SYSTEM_PYTHON, ["-m", "venv", "--without-pip", venv]);
  return join(venv, "bin/python");
}

const makeSettings = (sandbox) => ({
  ...PYTHON,
  sandbox,
  executable: sandbox === "native" ? makeVenv() : null,
  packagesDir: temporaryFolder(),
  pins: [OTTER],
});

for (const [sandbox, isHere] of Object.entries({ native: hasNative, embedded: isSlowTier }))
  describe.runIf(isHere)(`in the ${sandbox} sandbox`, () => {
    slowTest(
      "a wheel is fetched when code first names it, shows in a running sandbox, and cannot be changed",
      async () => {
        const index = await useIndex([OTTER]);
        const python = closedAfterTest(new PythonTool(makeSettings(sandbox)));
        const { output } = notebook(python);
        expect(await output("import decimal; x = 2; x")).toBe("2");
        expect(await python.check()).toContain("Not downloaded: otter. Run `runtime packages pull`");
        expect(index.calls).toEqual([]);

        expect(await output("import otter; x * otter.legs")).toBe("8");
        expect(await output("open(otter.__file__, 'a')")).toMatch(/Read-only file system|Permission denied/);
        expect(await notebook(python).output("import otter; otter.legs")).toBe("4");
        expect(await python.check()).not.toContain("Not downloaded");
        expect(index.calls).toHaveLength(2);
      },
    );

    test("a failed import or an installer tells the model what there is, fetched by then", async () => {
      await useIndex([OTTER]);
      const { run, output } = notebook(closedAfterTest(new PythonTool(makeSettings(sandbox))));
      const note =
        "[WARN] No package can be installed here. Besides the standard library, you can import: kelp, otter.";
      const failed = await run("import scipy");
      expect([failed.failed, ...failed.output.split("\n").slice(-2)]).toEqual([
        true,
        "ModuleNotFoundError: No module named 'scipy'",
        note,
      ]);
      expect(await output("try: import scipy\nexcept ImportError as error: print(error)")).toBe(
        `No module named 'scipy'\n${note}`,
      );
      for (const line of ["!pip install 'a'", "%pip list", "pip install a", "!{sys.executable} -m pip install a"])
        expect(await output(`if True:\n  ${line}\n6 * 7`)).toBe(`[WARN] Skipped: ${line}\n42\n${note}`);
      expect(await output("pip = 3; pip")).toBe("3");
    });
  });

describe.runIf(hasNative)("in the native sandbox (needs bubblewrap and python3)", () => {
  test("with an index that fails, calls go on, it is asked once, and the operator is told", async () => {
    const index = await useIndex([{ ...OTTER, bytes: Buffer.from("forged") }]);
    const warnings = [];
    const python = closedAfterTest(new PythonTool(makeSettings("native"), (warning) => warnings.push(warning)));
    const { output } = notebook(python);
    expect(await output("import otter")).toMatch(/No module named 'otter'\n.*There is only the standard library\.$/);
    expect(await output("'otter'")).toBe("'otter'");
    expect(index.calls).toHaveLength(2);
    expect(warnings).toEqual([expect.stringMatching(/^Python goes on without otter\. .*expected SHA-256/)]);
    expect(await python.check()).toContain("Not downloaded: otter.");
  });

  test("a folder that cannot be made stops no call, and is named", async () => {
    const file = join(temporaryFolder(), "file");
    writeFileSync(file, "");
    const python = closedAfterTest(new PythonTool({ ...makeSettings("native"), packagesDir: join(file, "python") }));
    expect(await notebook(python).output("import otter")).toContain("only the standard library");
    expect(await python.check()).toContain("cannot be written to. Set python.packagesDir");
  });

  test("bytecode is compiled outside, since the sandbox cannot keep any, and subprocesses find wheels too", async () => {
    await useIndex([OTTER]);
    const settings = makeSettings("native");
    const { packages, optimize } = await chooseSandbox(settings, NEVER);
    await packages.installMissing();
    await optimize();
    const { output } = notebook(closedAfterTest(new PythonTool(settings)));
    expect(await output("import otter, os; os.access(otter.__spec__.cached, os.R_OK)")).toBe("True");
    expect(await output("os.system('python -c \"import otter; print(otter.legs)\"');")).toBe("4");
  });
});

test("a call waits 10 seconds for an index that is silent, and later ones not at all", async () => {
  let release: () => void;
  const asked = new Promise((resolve) => {
    release = resolve;
  });
  await useIndex([{ ...OTTER, send: (response) => release(response) }]);
  const python = { id: "test", version: "3.11.2", markers: {}, siteFolders: [] };
  const packages = new Packages({ packagesDir: temporaryFolder(), pins: [OTTER] }, python);
  const listener = { onInstalled: vi.fn(), onFailure: vi.fn() };
  const firstNeed = new LazyInstaller(packages, listener, NEVER);
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const waiting = firstNeed.fetch();
  vi.advanceTimersByTime(10_000);
  vi.useRealTimers();
  await waiting;
  const response = await asked;
  await firstNeed.fetch();
  expect(packages.missing).toHaveLength(1);

  response.end(OTTER.bytes);
  await firstNeed.settled;
  expect([packages.missing, listener.onInstalled.mock.calls, listener.onFailure.mock.calls]).toEqual([[], [[]], []]);
});

slowTest("the embedded sandbox's snapshot is kept on disk, and made again if it is damaged", async () => {
  const settings = { ...makeSettings("embedded"), pins: [] };
  const path = join(settings.packagesDir, "snapshot.bin");
  const optimize = async () => (await chooseSandbox(settings, NEVER)).optimize();
  await optimize();
  const { ino, size } = statSync(path);
  await optimize();
  expect(statSync(path).ino).toBe(ino);
  writeFileSync(path, readFileSync(path).subarray(0, size / 2));
  expect(await notebook(closedAfterTest(new PythonTool(settings))).output("6 * 7")).toBe("42");
  expect(readdirSync(settings.packagesDir)).toEqual(["snapshot.bin", "wheels"]);
});

const cpython = (version, abi, machine = "x86_64") => ({ version, binary: { abi, machine, glibc: "2.28" } });
const select = (interpreter, own) =>
  selectPins(PINS, interpreter, own).map(({ filename }) => filename.split("-", 2).join(" "));

test.each([
  ["pyodide gets no numpy", { version: "3.14.2" }, [], ["sympy 1.14.0", "mpmath 1.3.0"]],
  ["Python 3.8 gets older ones", cpython("3.8.10", "cp38"), [], ["sympy 1.13.3", "mpmath 1.3.0", "numpy 1.24.4"]],
  ["a Python keeps its own", cpython("3.11.2", "cp311"), ["numpy", "sympy", "mpmath"], []],
  ["sympy brings its mpmath", cpython("3.11.2", "cp311"), ["numpy", "mpmath"], ["sympy 1.14.0", "mpmath 1.3.0"]],
])("%s", (_, interpreter, own, expected) => {
  expect(select(interpreter, own)).toEqual(expected);
});

test.each(["x86_64", "aarch64"])(
  "every CPython from 3.8 to 3.15 on %s has a numpy that was built for it",
  (machine) => {
    for (const abi of ["38", "39", "310", "311", "312", "313", "314", "314t", "315", "315t"]) {
      const wheels = selectPins(PINS, cpython(`3.${Number.parseInt(abi.slice(1), 10)}.0`, `cp${abi}`, machine), []);
      expect(wheels.at(-1).filename).toMatch(new RegExp(`^numpy-.*-cp${abi}-.*${machine}.whl$`));
    }
  },
);

describe.runIf(process.env.TEST_DOWNLOADS)("the real wheels (needs TEST_DOWNLOADS)", () => {
  async function pullAndStart(sandbox) {
    vi.stubEnv("PIP_NO_INDEX", "");
    onTestFinished(() => vi.unstubAllEnvs());
    const settings = { ...makeSettings(sandbox), pins: PINS, memoryMb: 1024 };
    await (await chooseSandbox(settings, NEVER)).packages.installMissing();
    return closedAfterTest(new PythonTool(settings));
  }
  const SUMS = "import sympy, mpmath; print(sympy.factorint(360), mpmath.nstr(mpmath.zeta(2), 6))";

  test.runIf(hasNative)("a bare Python gets sympy, mpmath, and a numpy with 64-bit integers", async () => {
    const { output } = notebook(await pullAndStart("native"));
    expect(await output(SUMS)).toBe("{2: 3, 3: 2, 5: 1} 1.64493");
    expect(await output("import numpy as np; print(np.prod(np.arange(1, 16)))")).toBe("1307674368000");
  });

  test("the embedded one starts with sympy imported, its own random numbers, and no numpy", async () => {
    const python = await pullAndStart("embedded");
    const [first, second] = [notebook(python), notebook(python)];
    expect(await first.output("import sys; 'sympy' in sys.modules")).toBe("True");
    expect(await first.output(SUMS)).toBe("{2: 3, 3: 2, 5: 1} 1.64493");
    const draw = "import sympy; sympy.randprime(1, 10**18)";
    expect(await first.output(draw)).not.toBe(await second.output(draw));
    expect(await first.output("import numpy")).toMatch(/No module named 'numpy'\n.*can import: sympy, mpmath\.$/);
  }, 240_000);
});
