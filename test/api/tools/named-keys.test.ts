import { expect, test } from "vitest";
import { packagePath } from "../../../src/package-path.ts";
import { listToolKeys, mcpLabels, startTools } from "../../../src/runtime/assemble-tools.ts";
import { loadSettings } from "../../../src/settings/load.ts";
import { FOLDER_ROOT } from "../../../tools/browser/folder/urls.ts";
import { answers, newDataDir, serveScript } from "../../support/scripted.ts";
import { as, keyFor } from "../../support/store/keys.ts";

const folder = packagePath("test/tools/browser/fixtures/notes");
const WEB_SEARCH = { type: "web_search" };
const PAY = { type: "mcp", server_label: "pay", require_approval: "never" };
const opensFolder = `<|channel|>analysis to=browser.open<|message|>{"id":"${FOLDER_ROOT}kelp.txt"}<|call|>`;

/** The access that these settings give, with the real browser and a scripted MCP server. */
async function serveWith({ browser, keys }, script = [answers("ok")]) {
  const mcpServers = { pay: { url: "http://127.0.0.1:9/mcp", keys } };
  const settings = await loadSettings(
    { dataDir: newDataDir(), tools: ["browser"], browser: { folder, ...browser }, mcpServers },
    {},
  );
  const started = await startTools(settings, async (text) => text.length);
  const listed = [];
  const pay = {
    list: async () => listed.push(1) && { functions: [{ name: "send", parameters: {} }] },
    close: async () => {},
  };
  const tools = { browser: started.get("browser"), pay };
  const toolKeys = Object.fromEntries(listToolKeys(settings));
  const served = await serveScript(script, { tools, toolKeys, mcpLabels: mcpLabels(settings) });
  return { ...served, listed, key: async (name) => as(await keyFor(served.services, name)) };
}

test("without keys, the operator's programs have every tool", async () => {
  expect(await (await serveWith({})).ask({ tools: [PAY, WEB_SEARCH] })).toMatchObject({ status: "completed" });
});

test("once there are keys, a server and the folder are refused to those not named, with the remedy", async () => {
  const { ask, chat, client, key, listed } = await serveWith({ keys: ["ada"] });
  const [ada, bob] = [await key("ada"), await key("bob")];
  const refused = (setting) => ({ status: 403, message: expect.stringContaining(setting) });
  const byUrl = { ...PAY, server_label: "other", server_url: "http://127.0.0.1:9/mcp" };
  for (const tool of [PAY, byUrl])
    await expect(ask({ tools: [tool] }, bob)).rejects.toMatchObject(refused("mcpServers.pay.keys"));
  await expect(chat({ web_search_options: {} }, ada)).rejects.toMatchObject(refused("browser.keys"));
  expect([listed, (await client.models.list(bob)).data[0].builtin_tools]).toEqual([[], ["python"]]);
  expect(await ask({ tools: [PAY] }, ada)).toMatchObject({ status: "completed" });
});

test("all lets every key in", async () => {
  const { ask, key } = await serveWith({ keys: "all", browser: { keys: "all" } });
  expect(await ask({ tools: [PAY, WEB_SEARCH] }, await key("bob"))).toMatchObject({ status: "completed" });
});

test("a key that may search the web cannot open the folder by its address", async () => {
  const browser = { search: "searxng", searchUrl: "http://127.0.0.1:9", keys: ["ada"] };
  const { ask, key, lastPrompt } = await serveWith({ browser }, [opensFolder, answers("ok")]);
  const [ada, bob] = [await key("ada"), await key("bob")];
  await ask({ tools: [WEB_SEARCH] }, bob);
  expect(lastPrompt()).toContain("may not read the documents");
  await ask({ tools: [WEB_SEARCH] }, ada);
  expect(lastPrompt()).toMatch(/L0:.*kelp/is);
});
