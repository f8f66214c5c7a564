/** The real shell and python behind the API, with a scripted model. */
import { expect, test } from "vitest";
import { PythonTool } from "../../../tools/python/python-tool.ts";
import { ShellTool } from "../../../tools/shell/shell-tool.ts";
import { answers, calls, PYTHON, runsPython, serveScript } from "../../support/scripted.ts";
import { PRICE } from "../../support/store/rounds.ts";
import { hasNative, PYTHON as SETTINGS } from "../../tools/support.ts";

const exec = (script) => calls("container.exec", JSON.stringify({ command: ["bash", "-lc", script] }));
const PATCH = "*** Begin Patch\n*** Update File: sum.py\n@@\n-n = 1 - 2\n+n = 1 + 2\n*** End Patch";

test.runIf(hasNative)("the shell and python work on one container, are billed, and get their files back", async () => {
  const python = new PythonTool({ ...SETTINGS, sandbox: "native", sandboxes: 1 });
  const script = [
    calls("repo_browser.apply_patch", JSON.stringify({ patch: PATCH })),
    runsPython("exec(open('sum.py').read()); _ = open('n', 'w').write(str(n))"),
    exec("cat n"),
    answers("Fixed."),
  ];
  const tools = new Map([
    ["python", 0n],
    ["shell.exec", 7n],
    ["shell.apply_patch", 5n],
  ]);
  const { client, ask, services, lastPrompt } = await serveScript(script, {
    tools: { python, shell: new ShellTool(python) },
    prices: () => ({ ...PRICE, tools }),
    containers: { kept: 0 },
  });
  const { id } = await client.containers.create({ name: "repo" });
  await client.containers.files.create(id, { file: new File(["n = 1 - 2\n"], "sum.py") });
  const shell = { type: "shell", environment: { type: "container_reference", container_id: id } };
  const printed = ({ output }) => output.find(({ type }) => type === "shell_call_output").output;

  const first = await ask({ tools: [shell, { ...PYTHON, container: id }] });
  expect(lastPrompt()).toContain('[Attached: "/mnt/data/sum.py", 10 bytes]');
  expect(printed(first)).toEqual([{ stdout: "3", stderr: "", outcome: { type: "exit", exit_code: 0 } }]);
  const { sql } = services.database;
  const billed = sql.selectFrom("ledger").select(["tool", "tool_rate_pico_usd"]).where("tool_calls", "=", 1);
  const rows = await services.database.read(billed.orderBy("round"));
  expect(rows.map((row) => `${row.tool} ${row.tool_rate_pico_usd}`)).toEqual([
    "shell.apply_patch 5",
    "python 0",
    "shell.exec 7",
  ]);

  script.splice(0, 3, exec("cat sum.py n"));
  const second = await ask({ tools: [shell], previous_response_id: first.id });
  expect(printed(second)).toMatchObject([{ stdout: "n = 1 + 2\n3", stderr: expect.stringContaining("restarted") }]);
  expect(second.output.some((item) => item.state_lost)).toBe(true);
});
