import type { ToolFunction } from "../../../tools/tool.ts";
import { type ToolChoice, ToolSet } from "../run/decode/tool-set.ts";
import type { KeyScope } from "../run/scope.ts";
import type { OfferedTools } from "./offered-tools.ts";
import type { MessagesRequest } from "./request.ts";
import type { DeclaredTool } from "./request-tools.ts";
import { BLOCK_FORMS, findFormByType } from "./server-tools.ts";

export function decodeMessagesChoice(
  { tool_choice: choice }: MessagesRequest,
  { definitions }: OfferedTools,
): ToolChoice {
  if (choice?.type !== "tool") return { mode: choice?.type === "any" ? "required" : (choice?.type ?? "auto") };
  const { name } = choice;
  const isClientTool = definitions.some(({ tool }) => "input_schema" in tool && tool.name === name);
  const served = isClientTool ? undefined : BLOCK_FORMS.get(name)?.serves;
  return { mode: "required", among: [served ?? { name }] };
}

export async function declareOffered(
  scope: KeyScope,
  request: MessagesRequest,
  offered: OfferedTools,
): Promise<ToolSet> {
  const tools = new ToolSet(scope);
  for (const { tool, param } of offered.definitions) {
    if (tool.type === "other") tools.omit(tool.given, param);
    else if (tool.type !== "mcp_toolset" && !offered.offers({ name: tool.name ?? tool.type }, tool.defer_loading))
      continue;
    else if ("input_schema" in tool)
      tools.addFunction({ ...tool, description: describe(tool), parameters: tool.input_schema }, param, "input_schema");
    else
      await findFormByType(tool.type)?.declare?.(tool, {
        tools,
        param,
        request,
        offered,
        permitted: scope.services.tools,
      });
  }
  // The older MCP request format lists servers without `mcp_toolset` entries.
  for (const [index, { name: label, url, tool_configuration: use }] of (request.mcp_servers ?? []).entries()) {
    if (tools.listings.has(label) || use?.enabled === false) continue;
    const isAllowed = ({ name }: ToolFunction): boolean => use?.allowed_tools?.includes(name) ?? true;
    await tools.addServer({ label, isAllowed }, url, `mcp_servers[${index}]`);
  }
  return tools;
}

function describe({ description, input_examples }: Extract<DeclaredTool, { input_schema: unknown }>): string {
  const examples = (input_examples ?? []).map((example) => `Example input: ${JSON.stringify(example)}`);
  return [description, ...examples].filter(Boolean).join("\n");
}
