import { afterAll, beforeAll, describe } from "vitest";
import { PythonTool } from "../../tools/python/python-tool.ts";
import { testBehaviour } from "./python-behaviour.ts";
import { hasNative, PYTHON } from "./support.ts";

describe.runIf(hasNative)("native (needs bubblewrap and python3)", () => {
  let python: PythonTool;
  beforeAll(() => {
    python = new PythonTool({ ...PYTHON, sandbox: "native" });
  });
  afterAll(() => python.close());
  testBehaviour("native", () => python);
});
