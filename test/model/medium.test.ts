/** A pretrained model that was trained to call functions, through the real server, on its default sampling. */
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import OpenAI from "openai";
import { beforeAll, describe, expect, test } from "vitest";
import { serve } from "../../src/index.ts";
import { kept } from "../support/kept.ts";
import { arithmeticQuestions } from "../support/models/questions.ts";
import { stdioServer } from "../support/servers/mcp-server.mjs";

const LONG_MS = 1_200_000;
const DOCUMENTS = {
  "ferry.md": "# The Skarvo ferry\n\nThe last ferry to Skarvo leaves from pier 17 at 21:40.\n",
  "library.md": "# The town library\n\nThe library is closed on Mondays.\n",
};

describe.runIf(process.env.TEST_DOWNLOADS)("medium (needs TEST_DOWNLOADS)", { timeout: LONG_MS }, () => {
  let client: OpenAI;
  beforeAll(async () => {
    const folder = join(process.env.RUNTIME_DATA_DIR, "documents");
    mkdirSync(folder);
    for (const [name, text] of Object.entries(DOCUMENTS)) writeFileSync(join(folder, name), text);
    const tools = { tools: ["python", "browser"], browser: { folder, web: false } };
    const mcpServers = { notebook: stdioServer() };
    const confirmDownload = async () => true;
    const server = kept(
      await serve({ model: "medium", confirmDownload, port: 0, logLevel: "error", mcpServers, ...tools }),
    );
    client = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "unused", timeout: LONG_MS });
  }, LONG_MS);

  const ask = (input, tool) => client.responses.create({ input, tools: [tool], seed: 1, max_output_tokens: 300 });
  const typesOf = (response) => response.output.map(({ type }) => type);

  test("it works out 16 or more of 20 sums with python, and shows no tag", async () => {
    const sums = arithmeticQuestions(20).map(({ input, answer }) => ({ sum: /\d.*\d/.exec(input)[0], answer }));
    const solve = async ({ sum, answer }) => {
      const response = await ask(`Use python to work out ${sum}.`, { type: "code_interpreter" });
      expect(response.output_text).not.toMatch(/<\/?tool/);
      const numbers = response.output_text.replaceAll(",", "").match(/-?\d+/g) ?? [];
      return typesOf(response).includes("code_interpreter_call") && numbers.includes(answer);
    };
    // The first leaves the tools' declaration in the cache for the others.
    const verdicts = [await solve(sums[0]), ...(await Promise.all(sums.slice(1).map(solve)))];
    expect(verdicts.filter(Boolean).length).toBeGreaterThanOrEqual(16);
  });

  test("it answers from an MCP tool", async () => {
    const notebook = { type: "mcp", server_label: "notebook", require_approval: "never" };
    const response = await ask("Add 48213 and 76598.", notebook);
    expect(typesOf(response)).toContain("mcp_call");
    expect(response.output_text.replaceAll(",", "")).toContain("124811");
  });

  test("it still knows, after a compaction, a fact that only its summary can have kept", async () => {
    const input = [
      { role: "user", content: "Book me a cabin on the Skarvo ferry." },
      { role: "assistant", content: "Done. Your cabin is booked, and its number is 4172." },
    ];
    const { output } = await client.post("/responses/compact", { body: { input, seed: 1 } });
    expect(JSON.stringify(output)).not.toContain("number is 4172");
    const question = { role: "user", content: "What is my cabin's number?" };
    const response = await client.responses.create({ input: [...output, question], seed: 1, max_output_tokens: 60 });
    expect(response.output_text).toContain("4172");
  });

  test("it answers from a folder of documents", async () => {
    const response = await ask("Search for when the last ferry to Skarvo leaves.", { type: "web_search" });
    expect(response.output_text).toContain("21:40");
  });
});
