/** The items of calls that the runtime makes itself. */
import type { ToolFunction, ToolResult } from "../../../tools/tool.ts";
import { isBrowser, isPython, needsApproval, type ServerCallee, toolOf } from "../../model/conversation.ts";
import type { MadeFile } from "../files/made.ts";
import { newId } from "../ids.ts";
import { visitOf } from "../visits.ts";
import { ID_PREFIXES, relatedId } from "./input.ts";
import type { EventBody, OutputItem, ServerCall } from "./wire.ts";

/** A client sends an item back with each later request, so a larger picture is only named. */
const MAX_INLINE_BYTES: number = 2 ** 20;
const PICTURE: RegExp = /\.(png|jpe?g|gif|webp)$/i;

export type MadeCall = Extract<ServerCall, { type: "mcp_call" }>;

export interface CallContext {
  readonly containerId: string;
  /** What each MCP server offers, unless an earlier item has said that. */
  readonly listings: readonly (readonly [string, readonly ToolFunction[]])[];
  /** Of the approval request whose call comes first. */
  readonly approvedId: string | undefined;
  /** The approved call, if an earlier request has made it. */
  readonly repeated?: MadeCall;
}

export const isServerCall = (item: OutputItem): item is ServerCall =>
  item.type === "code_interpreter_call" || item.type === "web_search_call" || item.type === "mcp_call";

export function serverCallItem(callee: ServerCallee, container_id: string, approvedId: string | undefined): OutputItem {
  const opened = <Type extends keyof typeof ID_PREFIXES>(
    type: Type,
  ): { type: Type; id: string; status: "in_progress" } => ({
    type,
    id: newId(ID_PREFIXES[type]),
    status: "in_progress",
  });
  if (isPython(callee)) return { ...opened("code_interpreter_call"), container_id, code: "", outputs: null };
  if (isBrowser(callee))
    return {
      ...opened("web_search_call"),
      action: visitOf(callee.name, "{}"),
      arguments: "",
    };
  const call = { server_label: toolOf(callee), name: callee.name, arguments: "" };
  if (needsApproval(callee)) return { ...opened("mcp_approval_request"), ...call };
  // Javascript's state follows this id, as python's does.
  const container = call.server_label === "javascript" && { container_id };
  return {
    type: "mcp_call",
    id: relatedId(approvedId ?? "", "mcp_call") ?? newId(ID_PREFIXES.mcp_call),
    status: "in_progress",
    ...call,
    ...container,
    approval_request_id: approvedId ?? null,
    output: null,
    error: null,
  };
}

export const listingItem = (server_label: string, functions: readonly ToolFunction[]): OutputItem => ({
  type: "mcp_list_tools",
  id: newId(ID_PREFIXES.mcp_list_tools),
  status: "in_progress",
  server_label,
  tools: functions.map(({ name, description = "", parameters, isReadOnly = false }) => ({
    name,
    description,
    input_schema: parameters,
    annotations: { read_only: isReadOnly },
  })),
});

export function runningEvents({ type, id: item_id }: OutputItem, output_index: number): EventBody[] {
  if (type === "code_interpreter_call") return [{ type: `response.${type}.interpreting`, item_id, output_index }];
  return type === "web_search_call" ? [{ type: `response.${type}.searching`, item_id, output_index }] : [];
}

/** An exception in python is output like any other, and no failure of the call. */
export function withResult(item: ServerCall, result: ToolResult, made: readonly MadeFile[] | undefined): ServerCall {
  const { output, failed, visit, sources = [], files = [] } = result;
  const status = failed ? "failed" : "completed";
  switch (item.type) {
    case "code_interpreter_call": {
      const pictures = files.flatMap(({ name, bytes }) => {
        const kind = PICTURE.exec(name)?.[1]?.toLowerCase().replace("jpg", "jpeg");
        if (kind === undefined || bytes.length > MAX_INLINE_BYTES) return [];
        return { type: "image", url: `data:image/${kind};base64,${Buffer.from(bytes).toString("base64")}` } as const;
      });
      const outputs = [{ type: "logs", logs: output } as const, ...pictures];
      return { ...item, status: "completed", outputs, ...(made && { files: [...made] }) };
    }
    case "web_search_call": {
      const found = sources.map(({ url }) => ({ type: "url", url }) as const);
      const action =
        visit?.type === "search" ? { ...visit, queries: [visit.query], sources: found } : (visit ?? item.action);
      return { ...item, status, action, output };
    }
    case "mcp_call": {
      const error = {
        type: "mcp_tool_execution_error",
        content: [{ type: "text", text: output }],
        message: output,
      } as const;
      return failed ? { ...item, status, error } : { ...item, status, output };
    }
  }
}

export const resultEvent = ({ type, id: item_id, status }: ServerCall, output_index: number): EventBody => ({
  type: type === "mcp_call" && status === "failed" ? "response.mcp_call.failed" : `response.${type}.completed`,
  item_id,
  output_index,
});
