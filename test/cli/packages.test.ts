import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { PythonTool } from "../../tools/python/python-tool.ts";
import { oneLine, run } from "../support/cli.ts";
import { DEMO, temporaryFolder } from "../support/files.ts";
import { makeWheel, useIndex } from "../support/servers/wheels.ts";
import { slowTest } from "../support/slow.ts";
import { closedAfterTest, hasNative, notebook, PYTHON, SYSTEM_PYTHON } from "../tools/support.ts";

const KELP = makeWheel("kelp-2.0-py3-none-any.whl", { "kelp.py": "metres = 30" });
const OTTER = {
  ...makeWheel("Sea_Otter-1.0-py3-none-any.whl", { "otter.py": "from kelp import metres" }, ["kelp>=2"]),
  attributes: 'data-core-metadata="true"',
};

/** The index has none of the default wheels. */
async function setUp(sandbox = "embedded", wheels = [KELP, OTTER]) {
  const [index, packagesDir] = [await useIndex(wheels), temporaryFolder()];
  const env = {
    RUNTIME_PYTHON_PACKAGES_DIR: packagesDir,
    RUNTIME_PYTHON_SANDBOX: sandbox,
    RUNTIME_PYTHON_EXECUTABLE: SYSTEM_PYTHON,
  };
  const packages = (...args) => run(["packages", ...args], { env });
  async function listAdded(otherEnv) {
    const rows = JSON.parse((await run(["packages", "list", "--json"], { env: { ...env, ...otherEnv } })).stdout);
    return rows.filter(({ source }) => source !== "default").map(({ name, source }) => `${name} ${source}`);
  }
  return { index, packagesDir, env, packages, listAdded };
}

test("add fetches a package with what it needs, and remove takes both away with no index", async () => {
  const { index, packagesDir, packages, listAdded } = await setUp();
  expect(await packages("add", "sea.otter")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/sea-otter +1.0 +added +yes\n *kelp +2.0 +dependency +yes\n *sympy .*default +no/),
  });
  await index.close();
  expect(await packages("remove", "kelp")).toEqual(oneLine(/kelp was not added/));
  expect(await packages("remove", "Sea_Otter")).toMatchObject({ code: 0 });
  expect([await listAdded(), readdirSync(join(packagesDir, "wheels"))]).toEqual([[], []]);
});

test.each([
  ["absent", /absent\/ answered HTTP 404/],
  ["sea-otter>=2", /no wheel of pure Python for sea-otter>=2/],
  ["forged", /does not have the expected SHA-256/],
  ["a b", /"a b" is not a package's name/],
  ["none-1.0-py3-none-any.whl", /no such file/],
  ["otter.whl", /not named as a wheel is/],
  ["a-1.0-cp311-cp311-win_amd64.whl", /does not fit the sandbox's Python/],
])("adding %s fails with the cause, and changes nothing", async (wanted, problem) => {
  const forged = { ...makeWheel("forged-1.0-py3-none-any.whl", {}), bytes: KELP.bytes };
  const { packagesDir, packages, listAdded } = await setUp("embedded", [KELP, OTTER, forged]);
  await packages("add", "kelp");
  expect(await packages("add", wanted)).toEqual(oneLine(problem));
  expect([await listAdded(), readdirSync(join(packagesDir, "wheels")).length]).toEqual([["kelp added"], 1]);
});

test("with no index, pull of a model succeeds and warns, and pull of the packages fails", async () => {
  const { index, env, packages } = await setUp();
  await index.close();
  expect(await run(["pull", DEMO], { env })).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/^Fetching sympy, mpmath for Python.\nwarning: .*not fetched.*cannot be reached/),
  });
  expect(await run(["pull", DEMO], { env: { ...env, RUNTIME_TOOLS: "none" } })).toMatchObject({ code: 0, stderr: "" });
  expect(await packages("pull")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/error: .*cannot be reached/),
  });
});

describe.runIf(hasNative)("with the native sandbox (needs bubblewrap and python3)", () => {
  slowTest(
    "a wheel file of the user's can be imported, also once it is built again, and both sandboxes get it",
    async () => {
      const { packagesDir, packages, listAdded } = await setUp("native");
      const path = join(temporaryFolder(), OTTER.filename);
      const rebuilt = makeWheel(OTTER.filename, { "otter.py": "import kelp; metres = kelp.metres + 1" }, ["kelp"]);
      for (const { bytes } of [OTTER, rebuilt]) {
        writeFileSync(path, bytes);
        expect(await packages("add", path)).toMatchObject({ code: 0 });
      }
      const python = closedAfterTest(new PythonTool({ ...PYTHON, sandbox: "native", packagesDir }));
      expect(await notebook(python).output("import otter; otter.metres")).toBe("31");
      expect(await listAdded({ RUNTIME_PYTHON_SANDBOX: "embedded" })).toEqual(["sea-otter added", "kelp dependency"]);
    },
  );

  slowTest("a compiled wheel goes to the native sandbox alone, and that is said", async () => {
    const platforms = "manylinux2014_x86_64.manylinux2014_aarch64";
    const { packages, listAdded } = await setUp("native", [makeWheel(`fast-1.0-cp38-abi3-${platforms}.whl`, {})]);
    expect((await packages("add", "fast")).stderr).toMatch(/not to the embedded one.*no wheel of pure Python for fast/);
    expect([await listAdded(), await listAdded({ RUNTIME_PYTHON_SANDBOX: "embedded" })]).toEqual([["fast added"], []]);
  });
});
