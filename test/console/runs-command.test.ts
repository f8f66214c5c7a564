import { expect, test } from "vitest";
import { oneLine } from "../support/cli.ts";
import { answers, calls, PYTHON, runsPython, serveScript, thinks } from "../support/scripted.ts";
import { commandsOn, ledgerOf } from "../support/store/ledger.ts";
import { workedRun } from "../support/store/rounds.ts";
import { connectApi } from "./api.ts";

test("a run that is not stored shows its ledger entries", async () => {
  const { runtime } = await ledgerOf(workedRun({ key: "ana", api: "chat" }));
  expect((await runtime("runs", "list")).stdout.split("\n").map((line) => line.split(/ {2,}/))).toEqual([
    ["run", "started (UTC)", "key", "model", "rounds", "tokens", "cost", "input"],
    ["resp_1", "2030-05-06 07:08:09", "ana", "gpt-oss-20b", "2", "235", "$0.0000231", "(not stored)"],
    [""],
  ]);
  const { stdout } = await runtime("runs", "show", "resp_1");
  expect(stdout).toMatch(
    /Round 1, calls python\n +input +80: 64 cached, 16 new\n +output +25: 15 reasoning, 10 answer\n/,
  );
  expect(stdout).toMatch(/Round 2\n +input +120: 104 cached, 1 re-read, 15 new\n.*cost +\$0.000012\n/s);
  expect(stdout).toMatch(/cost +\$0.0000231\n\nThis run is not stored/);
  expect(await runtime("runs", "show", "resp_2")).toEqual(oneLine(/no run "resp_2"/));
});

test("a stored run shows what each round did, and with --prompt what the model was given", async () => {
  const script = [calls("functions.nothing", "{}"), thinks("I will add.") + runsPython("1 + 1"), answers("Two.")];
  const served = await serveScript(script, { api: { reasoning: "raw" } });
  const { id } = await served.ask({ input: "Add them.", tools: [PYTHON] });
  const fromApi = await connectApi(served).get(`runs/${id}`);
  await served.server.close();

  const { runtime, json } = commandsOn(served.dataDir);
  const { stdout } = await runtime("runs", "show", "last");
  expect(stdout).toMatch(/Round 1\n +appended .*nothing.*\n +repairs +unknown_tool\n/s);
  expect(stdout).toMatch(/Round 2, calls python\n +reasoning +I will add.\n +call +python\n +1 \+ 1\n +result +2\n/);
  expect(stdout).toMatch(/Round 3\n +answer +Two.\n/);
  const tokens = (await runtime("runs", "show", id, "--prompt")).stdout;
  expect(tokens).toContain("<|start|>user<|message|>Add them.<|end|><|start|>assistant\n");
  expect(tokens).toMatch(/generated +<\|channel\|>final<\|message\|>Two.<\|return\|>/);
  expect({ status: 200, ...(await json("runs", "show", id)) }).toEqual(fromApi);
  expect((await json("runs", "list", "--has", "repair")).data).toMatchObject([{ id, title: "Add them." }]);
});

test("no text of a user, a model or a tool reaches the terminal as a control character, or as a heading", async () => {
  const text = "\u001b]0;title\u0007\u009b2J\r\nRound 9";
  const served = await serveScript([thinks(text) + runsPython(text), answers(text)], { result: text });
  await served.ask({ input: text, user: text, tools: [PYTHON] });
  const { runtime } = commandsOn(served.dataDir);
  for (const args of [["list"], ["show", "last"], ["show", "last", "--prompt"], ["show", "last", "--json"]]) {
    const { stdout } = await runtime("runs", ...args);
    expect(stdout).toContain("]0;title");
    expect(stdout).not.toMatch(/(?!\n)\p{Cc}|^Round 9/mu);
  }
});
