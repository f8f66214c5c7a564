import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { PythonTool } from "../../tools/python/python-tool.ts";
import { hasNative, notebook, PYTHON } from "./support.ts";

// Both sandboxes run one kernel, and this one starts sooner.
describe.runIf(hasNative)("as in Jupyter, which the model is told that it has (needs bubblewrap and python3)", () => {
  let tool: PythonTool;
  beforeAll(() => {
    tool = new PythonTool({ ...PYTHON, sandbox: "native" });
  });
  afterAll(() => tool.close());

  test.each([
    ["display needs no import", "display('a', [1])", "'a'\n[1]"],
    ["a cell may be indented as a whole", "  x = 20\n  if x:\n    x += 1\n  x * 2", "42"],
    ["a semicolon hides a value, also before a comment", "print(1); 'é' ; # quiet", "1"],
    ["a semicolon in a comment hides nothing", "'é' # one; two;", "'é'"],
  ])("%s", async (_, code, output) => {
    expect(await notebook(tool).run(code)).toEqual({ output, failed: false });
  });
});
