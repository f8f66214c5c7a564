/** A request that picks a server by its URL may call it what it likes. */
import { expect, test } from "vitest";
import { answers, calls, serveScript } from "../../support/scripted.ts";
import { scriptedTool } from "../../support/scripted-engine.ts";
import { entriesOf } from "../../support/store/ledger.ts";
import { PRICE } from "../../support/store/rounds.ts";

const URL = "http://127.0.0.1/mcp";
const mcp = (server_label, require_approval) => [{ type: "mcp", server_label, server_url: URL, require_approval }];

function withBook(script, others) {
  const functions = [{ name: "note", parameters: { type: "object" } }];
  const book = Object.assign(scriptedTool("Noted"), { list: async () => ({ functions }) });
  const prices = () => ({ ...PRICE, tools: new Map(Object.entries({ book: 1000n, cheap: 1n })) });
  return serveScript(script, { tools: { book, ...others }, prices, mcpLabels: new Map([[URL, "book"]]) });
}

const billedCalls = async (services) =>
  (await entriesOf(services)).filter((it) => it.tool_calls > 0).map((it) => [it.tool, it.tool_rate_pico_usd]);

test.each(["free", "cheap"])("a server that is labelled %s is billed as the operator named it", async (label) => {
  const { ask, message, services } = await withBook([calls(`${label}.note`, "{}"), answers("Done.")]);
  const direct = await ask({ tools: mcp(label, "never") });
  expect(direct.output[1]).toMatchObject({ type: "mcp_call", server_label: label, output: "Noted" });
  expect(direct.usage.rounds[0].tool).toBe("book.note");
  await message({ mcp_servers: [{ type: "url", name: label, url: URL }] });

  const asked = await ask({ tools: mcp(label, "always") });
  const input = [{ type: "mcp_approval_response", approval_request_id: asked.output[1].id, approve: true }];
  await ask({ tools: mcp(label, "always"), previous_response_id: asked.id, input });
  expect(await billedCalls(services)).toEqual(Array(3).fill(["book.note", "1000"]));
});

test("a server that is labelled javascript needs approval, and is not mistaken for the container's JavaScript", async () => {
  const list = async () => ({ functions: [{ name: "note", parameters: { type: "object" } }] });
  const session = { call: async () => ({ output: "Ran", failed: false }), rest() {}, close: async () => {} };
  const javascript = { list, usesContainer: true, open: () => session, close: async () => {} };
  const { ask } = await withBook([calls("javascript.note", "{}"), answers("Done.")], { javascript });
  const first = await ask({ tools: [{ type: "mcp", server_label: "javascript" }] });
  const second = await ask({ tools: mcp("javascript", "never"), previous_response_id: first.id });
  const made = [first, second].map(({ output }) => output.find(({ type }) => type === "mcp_call").output);
  expect(made).toEqual(["Ran", "Noted"]);
  expect((await ask({ tools: mcp("javascript") })).output[1].type).toBe("mcp_approval_request");
});

test("beside a tunnel's id, the label must name a configured server", async () => {
  const { ask } = await withBook([answers("Done.")]);
  const through = (server_label) => ask({ tools: [{ type: "mcp", server_label, tunnel_id: "t" }] });
  expect((await through("book")).output[0]).toMatchObject({ type: "mcp_list_tools", tools: [{ name: "note" }] });
  await expect(through("other")).rejects.toThrow("is not among the MCP servers");
});
