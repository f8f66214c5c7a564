import { expect, test } from "vitest";
import { Containers } from "../../src/agent/containers.ts";
import { RunTools } from "../../src/agent/run-tools.ts";
import { JavaScriptTool } from "../../tools/javascript/javascript-tool.ts";
import { PythonTool } from "../../tools/python/python-tool.ts";
import { isSlowTier } from "../support/slow.ts";
import { closedAfterTest, hasBubblewrap, PYTHON } from "../tools/support.ts";

test.runIf(isSlowTier && hasBubblewrap)(
  "two runs that want each other's sandbox both end (needs bubblewrap)",
  async () => {
    const settings = { ...PYTHON, sandbox: "auto", sandboxes: 1 };
    const tools = new Map([
      ["python", closedAfterTest(new PythonTool(settings))],
      ["javascript", closedAfterTest(new JavaScriptTool(settings))],
    ]);
    const containers = new Containers({ kept: 0, idleSeconds: 600 });
    const [first, second] = [1, 2].map(() => new RunTools({ tools }, containers, null));
    const { signal } = new AbortController();
    const python = (run, code) => run.call({ kind: "builtin", name: "python" }, code, signal);
    const javascript = (run, code) =>
      run.call({ kind: "builtin", namespace: "javascript", name: "run" }, JSON.stringify({ code }), signal);

    await Promise.all([python(first, "x = 1"), javascript(second, "const x = 2")]);
    const waiting = python(second, "3");
    expect((await javascript(first, "4")).output).toBe("4");
    await first.close();
    expect([(await waiting).output, (await javascript(second, "x")).output]).toEqual(["3", "2"]);
  },
);
