import { serverToolName } from "../../../model/conversation.ts";
import { joinParts } from "../../run/decode/history.ts";
import { newId } from "../../run/ids.ts";
import type { BlockByType } from "../request-blocks.ts";
import type { DeclaredTool } from "../request-tools.ts";
import type { WireForm } from "./form.ts";

export const MCP_FORM: WireForm<
  Extract<DeclaredTool, { type: "mcp_toolset" }>,
  BlockByType<"mcp_tool_use" | "mcp_tool_result">
> = {
  declare({ mcp_server_name: label, configs, default_config, tools: pinned }, { tools, param, request, offered }) {
    function isAllowed({ name }: { name: string }): boolean {
      const isEnabled = configs?.[name]?.enabled ?? default_config?.enabled ?? true;
      const isDeferred = configs?.[name]?.defer_loading ?? default_config?.defer_loading;
      const isPinned = pinned?.some((tool) => tool.name === name) ?? true;
      return isEnabled && isPinned && offered.offers({ server: label, name }, isDeferred);
    }
    return tools.addServer({ label, isAllowed }, request.mcp_servers?.find(({ name }) => name === label)?.url, param);
  },
  use: (callee) => ({
    type: "mcp_tool_use",
    id: newId("mcptoolu"),
    name: callee.name,
    server_name: serverToolName(callee),
    input: {},
  }),
  result({ use, outcome, made }) {
    const { output, failed } =
      typeof outcome === "string" ? { output: "The call was not made.", failed: true } : outcome;
    const content = [{ type: "text", text: output, citations: null }];
    return {
      type: "mcp_tool_result",
      tool_use_id: use.id,
      is_error: failed,
      content,
      ...(made?.length && { files: made }),
    };
  },
  replay(block, { history, writeInput, param }) {
    if (block.type === "mcp_tool_result")
      return history.result(block.tool_use_id, joinParts(block.content ?? []), `${param}.tool_use_id`);
    const callee = { kind: "builtin", namespace: block.server_name, name: block.name } as const;
    history.call(block.id, callee, writeInput(block));
  },
};
