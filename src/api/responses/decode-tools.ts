import type { ToolFunction } from "../../../tools/tool.ts";
import { invalid } from "../fields.ts";
import type { Named, ToolChoice } from "../tool-choice.ts";
import type { ToolSet } from "../tool-set.ts";
import type { ValidRequest } from "./request.ts";
import type { McpTool, ServedTool, ToolFilter } from "./request-tools.ts";

export async function addTool(tools: ToolSet, tool: ServedTool, param: string, namespace?: string): Promise<void> {
  switch (tool.type) {
    case "code_interpreter":
      return tools.addBuiltin("python", param);
    case "function":
      return tools.addFunction(tool, param, "parameters", namespace);
    case "custom":
      return tools.addCustom(tool, tool.format?.type === "grammar" ? tool.format : undefined, param, namespace);
    case "namespace":
      tools.describeNamespace(tool.name, tool.description ?? "");
      for (const [index, member] of tool.tools.entries())
        await addTool(tools, member, `${param}.tools[${index}]`, tool.name);
      return;
    case "mcp":
      return addServer(tools, tool, param);
    default:
      // It asks for a provider's cache of the web, and no live pages. There is no such cache here.
      if (tool.external_web_access === false) return tools.omit(tool.type, param);
      return tools.offerBrowser(tool.type, param, { allowedDomains: tool.filters?.allowed_domains ?? undefined });
  }
}

/** A filter that says nothing picks nothing. */
const picks = (filter: ToolFilter | null | undefined, { name, isReadOnly = false }: ToolFunction): boolean =>
  (filter?.tool_names ?? filter?.read_only ?? null) !== null &&
  (filter?.tool_names?.includes(name) ?? true) &&
  (filter?.read_only ?? isReadOnly) === isReadOnly;

function addServer(tools: ToolSet, tool: McpTool, param: string): Promise<void> {
  const { server_label: label, allowed_tools: allowed } = tool;
  // Sandboxed code needs no more leave than python does.
  const approval = tool.require_approval ?? (label === "javascript" && !tool.server_url ? "never" : "always");
  const hosting = {
    label,
    description: tool.server_description,
    isAllowed: (each: ToolFunction): boolean =>
      Array.isArray(allowed)
        ? allowed.includes(each.name)
        : !allowed || Object.keys(allowed).length === 0 || picks(allowed, each),
    needsApproval: (each: ToolFunction): boolean =>
      typeof approval === "string"
        ? approval === "always"
        : picks(approval.always, each) || !picks(approval.never, each),
  };
  return tools.addServer(hosting, tool.server_url, param);
}

export function choiceOf({ tool_choice: choice }: ValidRequest): ToolChoice {
  if (typeof choice === "string" || !choice) return { mode: choice ?? "auto" };
  const named = ({ type, name, namespace, server_label }: Omit<typeof choice, "mode" | "tools">): Named => {
    if (type === "code_interpreter") return { tool: "python" };
    if (type.startsWith("web_search")) return { tool: "browser" };
    return type === "mcp" ? { tool: server_label ?? "", name: name ?? undefined } : { name: name ?? type, namespace };
  };
  if (choice.type !== "allowed_tools") return { mode: "required", among: [named(choice)] };
  if (choice.tools === undefined) throw invalid("tool_choice.tools", "expected array");
  return { mode: choice.mode ?? "auto", among: choice.tools.map(named), lasts: true };
}
