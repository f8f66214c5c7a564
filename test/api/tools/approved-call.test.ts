/** Round 0 under the limits, and in the figures. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Agent, hostedMcpTool, OpenAIProvider, Runner, tool } from "@openai/agents";
import { expect, test } from "vitest";
import { z } from "zod";
import { ids } from "../../support/models/o200k.ts";
import { answers, calls, serveScript } from "../../support/scripted.ts";
import { scriptedTool } from "../../support/scripted-engine.ts";
import { as, keyFor } from "../../support/store/keys.ts";
import { commandsOn, entriesOf } from "../../support/store/ledger.ts";
import { PRICE } from "../../support/store/rounds.ts";

const APPROVED = [
  { role: "user", content: "Hi" },
  { type: "mcp_approval_request", id: "mcpr_1", server_label: "book", name: "note", arguments: "{}" },
  { type: "mcp_approval_response", approval_request_id: "mcpr_1", approve: true },
];

async function withBook(result, { script = [answers("Done.")], ...options } = {}) {
  const functions = [{ name: "note", parameters: { type: "object" } }];
  const book = Object.assign(scriptedTool(result), { list: async () => ({ functions }) });
  const prices = () => ({ ...PRICE, tools: new Map([["book", 1000n]]) });
  const served = await serveScript(script, { tools: { book }, prices, ...options });
  const approve = (body, call) =>
    served.ask({ tools: [{ type: "mcp", server_label: "book" }], input: APPROVED, ...body }, call);
  return { ...served, book, approve };
}

test("max_tool_calls counts it", async () => {
  const { approve, book, services } = await withBook("Noted");
  expect(await approve({ max_tool_calls: 0 })).toMatchObject({ incomplete_details: { reason: "max_tool_calls" } });
  expect([book.calls, await entriesOf(services), await services.ledger.openRounds()]).toEqual([[], [], 0]);
  expect(await approve({ max_tool_calls: 1 })).toMatchObject({ status: "completed" });
});

test("its result is counted whole where truncation has to make room for it", async () => {
  const result = "Noted. ".repeat(70);
  const { approve, lastPrompt } = await withBook(result, { contextTokens: 1000 });
  const earlier = [
    { role: "user", content: "Go." },
    { role: "assistant", content: "otters ".repeat(320) },
  ];
  const { usage } = await approve({ input: [...earlier, ...APPROVED], truncation: "auto" });
  expect(lastPrompt()).not.toContain("otters");
  const appended = ids(`<|start|>book.note to=assistant<|channel|>commentary<|message|>${result}<|end|>`).length;
  expect(usage.rounds.map((round) => round.tool_output_tokens)).toEqual([0, appended]);
});

test("it counts as a request a minute while it runs, and after it is cancelled", async () => {
  const { approve, book, services, client, dataDir } = await withBook("stall");
  const key = as(await keyFor(services, "ada", { requests_per_minute: 1 }));
  const refused = { status: 429, code: "rate_limit_exceeded" };
  const { id } = await approve({ background: true }, key);
  await book.stalled;
  await expect(approve({ background: true }, key)).rejects.toMatchObject(refused);
  expect(await client.responses.cancel(id, key)).toMatchObject({
    output: [{ type: "mcp_list_tools" }, { type: "mcp_call", status: "incomplete" }],
    usage: { total_tokens: 0, cost_pico_usd: "1000" },
  });
  await expect(approve({ background: true }, key)).rejects.toMatchObject(refused);

  const { json, runtime } = commandsOn(dataDir);
  expect(await json("audit", "verify")).toMatchObject({ ok: true, total: { rounds: 1, cost_pico_usd: "1000" } });
  const { stdout } = await runtime("audit", "report");
  expect([stdout.includes("Round 0"), stdout.includes("Its earlier rounds ended")]).toEqual([true, false]);
});

test("with the round after it, it is one request a minute, and reconciles with what the client was told", async () => {
  const { approve, services, dataDir } = await withBook("Noted");
  const key = as(await keyFor(services, "ada", { requests_per_minute: 2 }));
  const told = [await approve({}, key), await approve({}, key)];
  await expect(approve({}, key)).rejects.toMatchObject({ status: 429 });
  const path = join(dataDir, "told.json");
  writeFileSync(path, JSON.stringify(told));
  expect(await commandsOn(dataDir).json("audit", "reconcile", path)).toMatchObject({ ok: true, agreeing: 2 });
});

test("it has no part in the time for each token", async () => {
  let nowMs = 0;
  // The scripted engine gives one token a step, and the clock is read once for each.
  const { approve, server } = await withBook("Noted", { nowMs: () => (nowMs += 1000) });
  await approve();
  const text = await (await fetch(`${server.url}/metrics`)).text();
  const sum = (name) => Number(new RegExp(`^gen_ai_server_${name}_seconds_sum\\{.*\\} (.*)$`, "m").exec(text)[1]);
  expect(sum("time_per_output_token")).toBe(1);
  expect(sum("time_to_first_token")).toBeGreaterThanOrEqual(1);
});

test.each([
  [true, "Noted"],
  [false, "The call was made, and its result is not kept here."],
])("the agents SDK sends it back without its result, with store %s", async (store, read) => {
  const outputs = [calls("book.note", "{}"), calls("functions.ok", "{}"), answers("Done.")];
  const mcpLabels = new Map([["http://127.0.0.1/mcp", "book"]]);
  const { client, book, lastPrompt } = await withBook("Noted", { script: () => outputs.shift(), mcpLabels });
  const approves = { requireApproval: "always", onApproval: async () => ({ approve: true }) };
  const tools = [
    hostedMcpTool({ serverLabel: "book", serverUrl: "http://127.0.0.1/mcp", ...approves }),
    tool({ name: "ok", description: "", parameters: z.object({}), execute: () => "Fine" }),
  ];
  const runner = new Runner({ modelProvider: new OpenAIProvider({ openAIClient: client }), tracingDisabled: true });
  await runner.run(new Agent({ name: "a", model: "scripted", tools, modelSettings: { store } }), "Hi");
  const results = [...lastPrompt().matchAll(/to=assistant‹channel›commentary‹message›([^‹]*)/g)];
  expect([book.calls, results.map(([, text]) => text)]).toEqual([["{}"], [read, "Fine"]]);
});
