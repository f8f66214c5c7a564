/** Tools that the runtime runs and the model was not trained on: MCP servers, javascript, and a program's functions. */
import type { JsonObject } from "../../../../harmony/message.ts";
import { RESERVED_LABELS } from "../../../../tools/mcp/server.ts";
import type { Listing, Tool, ToolFunction } from "../../../../tools/tool.ts";
import { errorMessage, RuntimeError } from "../../../errors.ts";
import type { HostedTool } from "../../../model/conversation.ts";
import type { Services } from "../scope.ts";
import { invalid } from "./fields.ts";

export interface HostingOptions {
  /** The namespace that the model calls it by. */
  readonly label: string;
  /** Its name in the configuration, if it is a configured tool. */
  readonly server?: string;
  readonly description?: string | null;
  readonly isAllowed?: (tool: ToolFunction) => boolean;
  readonly needsApproval?: (called: ToolFunction, tool: Tool) => boolean;
}

/** A request can only select a configured server, by name or URL. The runtime never calls any other address. */
export function findMcpServer(
  { tools, mcpLabels }: Services,
  label: string,
  url: string | null | undefined,
  param: string,
): { server: string; tool: Tool } {
  const server = url ? (mcpLabels.get(URL.parse(url)?.href ?? url) ?? "") : label;
  const tool = tools.get(server);
  if (tool?.list === undefined) {
    const names = [...tools].filter(([, each]) => each.list !== undefined).map(([name]) => name);
    const offered = names.length === 0 ? "it has none" : `name one of ${names.join(", ")}, with no URL`;
    throw invalid(
      param,
      `${JSON.stringify(url ?? label)} is not among the MCP servers of this server's configuration; ${offered}`,
    );
  }
  if (RESERVED_LABELS.includes(label)) throw invalid(param, `a server cannot be called "${label}"`);
  return { server, tool };
}

export async function listHosted(
  tool: Tool,
  { label, server, description, isAllowed, needsApproval }: HostingOptions,
  param: string,
): Promise<Listing & { readonly hosted: HostedTool[] }> {
  const listing = await tool.list?.().catch((error: unknown) => {
    const problem = `The tools of "${label}" cannot be listed: ${errorMessage(error)}`;
    throw new RuntimeError({ code: "tool_unavailable", param, problem });
  });
  const functions = listing?.functions.filter((each) => isAllowed?.(each) ?? true) ?? [];
  const hosted = functions.map(
    (each): HostedTool => ({
      kind: "builtin",
      namespace: label,
      server,
      name: each.name,
      description: each.description ?? "",
      parameters: each.parameters as JsonObject,
      needsApproval: needsApproval?.(each, tool),
      usesContainer: tool.usesContainer,
    }),
  );
  return { description: description ?? listing?.description, functions, hosted };
}
