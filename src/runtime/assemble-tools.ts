import { join } from "node:path";
import type { CountTokens } from "../../tools/browser/pages/page.ts";
import type { PythonTool } from "../../tools/python/python-tool.ts";
import type { Tool } from "../../tools/tool.ts";
import { errorMessage, RuntimeError } from "../errors.ts";
import { expandVariables, type LoadedSettings } from "../settings/load.ts";
import type { ToolName } from "../settings/schema.ts";

/** A sandboxed tool starts in the background. `ready` settles when its sandbox is up or has failed. */
export type StartedTool = Tool & { readonly ready?: Promise<void> };

/** Tools are imported on demand, so that disabled ones cost no memory. The shell uses `python`, or starts its own. */
export async function startTool(
  name: ToolName,
  settings: LoadedSettings,
  countTokens: CountTokens,
  warn?: (warning: string) => void,
  python?: StartedTool,
): Promise<StartedTool> {
  const hidden = [settings.dataDir, settings.configPath ?? []].flat();
  if (name === "python")
    return new (await import("../../tools/python/python-tool.ts")).PythonTool({ ...settings.python, hidden }, warn);
  if (name === "shell") {
    const { ShellTool } = await import("../../tools/shell/shell-tool.ts");
    return new ShellTool((python ?? (await startTool("python", settings, countTokens, warn))) as PythonTool);
  }
  if (name === "javascript")
    return new (await import("../../tools/javascript/javascript-tool.ts")).JavaScriptTool({
      ...settings.javascript,
      hidden,
    });
  const { BrowserTool } = await import("../../tools/browser/browser-tool.ts");
  const { search, folder } = settings.browser;
  const indexPath = join(settings.dataDir, "browser-index.sqlite");
  try {
    return new BrowserTool(
      { ...settings.browser, search: search ?? (folder === null ? null : "folder"), indexPath },
      countTokens,
    );
  } catch (error) {
    throw new RuntimeError({ code: "invalid_setting", problem: errorMessage(error) });
  }
}

/** Each tool connects to its server on first use. */
export async function createMcpTools({ mcpServers, mcp }: LoadedSettings): Promise<[string, Tool][]> {
  const servers = Object.entries(expandVariables(mcpServers, process.env));
  if (servers.length === 0) return [];
  const { McpTool } = await import("../../tools/mcp/mcp-tool.ts");
  return servers.map(([label, server]) => [label, new McpTool(label, server, mcp)]);
}

export const mcpLabels = ({ mcpServers }: LoadedSettings): Map<string, string> =>
  new Map(
    Object.entries(mcpServers).flatMap(([label, server]) =>
      "url" in server ? [[new URL(server.url).href, label]] : [],
    ),
  );

/** The keys that may use each MCP server, and the browser's folder. */
export function listToolKeys({ mcpServers, browser }: LoadedSettings): Map<string, readonly string[]> {
  const servers = Object.entries(mcpServers).map(([label, { keys = [] }]) => [label, keys] as const);
  return new Map(browser.folder === null ? servers : [...servers, ["browser", browser.keys]]);
}

export const closeTools = (tools: ReadonlyMap<string, Tool> | undefined): Promise<unknown> =>
  Promise.all([...(tools?.values() ?? [])].map((tool) => tool.close()));

/** Starts every enabled tool. If one fails, the others are closed. */
export async function startTools(
  settings: LoadedSettings,
  countTokens: CountTokens,
  warn?: (warning: string) => void,
): Promise<Map<string, StartedTool>> {
  const tools = new Map<string, StartedTool>(await createMcpTools(settings));
  try {
    // The shell comes last, since it works in python's sandboxes.
    const names = [...new Set(settings.tools)].sort((a, b) => Number(a === "shell") - Number(b === "shell"));
    for (const name of names) tools.set(name, await startTool(name, settings, countTokens, warn, tools.get("python")));
    return tools;
  } catch (error) {
    await closeTools(tools);
    throw error;
  }
}

export async function waitForTools(tools: Iterable<StartedTool>): Promise<void> {
  await Promise.all([...tools].map(({ ready }) => ready)).catch((error: unknown) => {
    const remedy = "`runtime doctor` says what works here, and --tools leaves a tool out.";
    throw new RuntimeError({ code: "sandbox_failed", problem: errorMessage(error), remedy });
  });
}
