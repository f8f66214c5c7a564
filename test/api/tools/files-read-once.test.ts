import { expect, onTestFinished, test, vi } from "vitest";
import { Files } from "../../../src/store/files.ts";
import { SandboxFiles } from "../../../tools/sandbox/sandbox-files.ts";
import { answers, deferred, PYTHON, runsPython, serveScript } from "../../support/scripted.ts";

async function withFile(first) {
  const given = [];
  function open() {
    const files = new SandboxFiles();
    async function call(cell) {
      given.push([]);
      const output = await files.update(cell, 1, ({ name, bytes }) =>
        given.at(-1).push(`${name}=${Buffer.from(bytes)}`),
      );
      return { output, failed: false };
    }
    return { call, rest() {}, close: async () => {} };
  }
  const python = { open, close: async () => {} };
  const served = await serveScript([first, answers("ok")], { tools: { python } });
  const { id } = await served.client.files.create({ file: new File(["otter"], "a"), purpose: "user_data" });
  const content = [
    { type: "input_file", file_id: id },
    { type: "input_file", filename: "b", file_data: btoa("seal") },
  ];
  return { ...served, given, id, body: { tools: [PYTHON], input: [{ role: "user", content }] } };
}

test("a file is read for a container that lacks it, and for no count or follow-up", async () => {
  const reads = vi.spyOn(Files.prototype, "contentOf");
  onTestFinished(() => reads.mockRestore());
  const { client, ask, body, given, lastPrompt } = await withFile(runsPython("1"));
  await client.responses.inputTokens.count(body);
  const { id } = await ask(body);
  await ask({ tools: [PYTHON], previous_response_id: id });
  expect([reads.mock.calls.length, given]).toEqual([2, [["a=otter", "b=seal"], []]]);
  expect(lastPrompt()).toContain('[Attached: "/mnt/data/a", 5 bytes]\n\n[Attached: "/mnt/data/b", 4 bytes]');
});

test("one that is deleted before the first call is missing, and not empty", async () => {
  const gate = deferred();
  const { client, ask, body, given, id, engine } = await withFile({ output: runsPython("1"), gate: gate.promise });
  const reply = ask(body);
  await engine.stalled;
  await client.files.delete(id);
  gate.resolve();
  expect((await reply).output[0].outputs[0].logs).toMatch(/not put in \/mnt\/data: a\.$/);
  expect(given).toEqual([["b=seal"]]);
});
