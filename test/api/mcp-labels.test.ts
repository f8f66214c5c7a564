/** A request that picks a server by its URL may call it what it likes. */
import { expect, test } from "vitest";
import { entriesOf } from "../support/ledger.ts";
import { PRICE } from "../support/rounds.ts";
import { answers, calls, serveScript } from "../support/scripted.ts";
import { scriptedTool } from "../support/scripted-engine.ts";

const URL = "http://127.0.0.1/mcp";
const mcp = (server_label, require_approval) => [{ type: "mcp", server_label, server_url: URL, require_approval }];

function withBook(script) {
  const functions = [{ name: "note", parameters: { type: "object" } }];
  const book = Object.assign(scriptedTool("Noted"), { list: async () => ({ functions }) });
  const prices = () => ({ ...PRICE, tools: new Map(Object.entries({ book: 1000n, cheap: 1n })) });
  return serveScript(script, { tools: { book }, prices, mcpLabels: new Map([[URL, "book"]]) });
}

const billedCalls = async (backend) =>
  (await entriesOf(backend)).filter((it) => it.tool_calls > 0).map((it) => [it.tool, it.tool_rate_pico_usd]);

test.each(["free", "cheap"])("a server that is labelled %s is billed as the operator named it", async (label) => {
  const { ask, message, backend } = await withBook([calls(`${label}.note`, "{}"), answers("Done.")]);
  const direct = await ask({ tools: mcp(label, "never") });
  expect(direct.output[1]).toMatchObject({ type: "mcp_call", server_label: label, output: "Noted" });
  expect(direct.usage.rounds[0].tool).toBe("book.note");
  await message({ mcp_servers: [{ type: "url", name: label, url: URL }] });

  const asked = await ask({ tools: mcp(label, "always") });
  const input = [{ type: "mcp_approval_response", approval_request_id: asked.output[1].id, approve: true }];
  await ask({ tools: mcp(label, "always"), previous_response_id: asked.id, input });
  expect(await billedCalls(backend)).toEqual(Array(3).fill(["book.note", "1000"]));
});

test("a server cannot take the label of the JavaScript tool, or be reached by a tunnel", async () => {
  const { ask } = await withBook([answers("Done.")]);
  await expect(ask({ tools: mcp("javascript", "never") })).rejects.toThrow('a server cannot be called "javascript"');
  await expect(ask({ tools: [{ type: "mcp", server_label: "book", tunnel_id: "t" }] })).rejects.toMatchObject({
    param: "tools[0].tunnel_id",
  });
});
