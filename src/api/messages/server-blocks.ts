/** The blocks of calls that the runtime makes itself. */
import type { JsonObject } from "../../../harmony/message.ts";
import type { ToolResult } from "../../../tools/tool.ts";
import { isPython, type ServerCallee, toolOf } from "../../model/conversation.ts";
import type { MadeFile } from "../files/made.ts";
import { newId } from "../ids.ts";
import type { Seal } from "../seal.ts";
import { argumentsOf, visitOf } from "../visits.ts";
import type { Block, ServerUse } from "./wire.ts";

/** Why a call was never run. */
export type Hindrance = "unavailable" | "too_many_requests";

const serverUse = (name: string): ServerUse => ({
  type: "server_tool_use",
  id: newId("srvtoolu"),
  name,
  input: {},
  caller: { type: "direct" },
});

/** For any call but the browser's. */
export const useOf = (callee: ServerCallee): ServerUse =>
  isPython(callee)
    ? serverUse("code_execution")
    : { type: "mcp_tool_use", id: newId("mcptoolu"), name: callee.name, server_name: toolOf(callee), input: {} };

export function resultOf(
  { type, id: tool_use_id }: ServerUse,
  result: ToolResult,
  made: readonly MadeFile[] = [],
): Block {
  const { output, failed } = result;
  if (type === "mcp_tool_use")
    return {
      type: "mcp_tool_result",
      tool_use_id,
      is_error: failed,
      content: [{ type: "text", text: output, citations: null }],
    };
  const [stdout, stderr] = failed ? ["", output] : [output, ""];
  const files = made.map(({ file_id }) => ({ type: "code_execution_output", file_id }));
  const content = { type: "code_execution_result", stdout, stderr, return_code: failed ? 1 : 0, content: files };
  return { type: "code_execution_tool_result", tool_use_id, content };
}

/** A call that was never run gets an error for a result, so that the message can be sent back as it is. */
export function notRun(use: ServerUse, error_code: Hindrance): Block {
  if (use.type === "mcp_tool_use") return resultOf(use, { output: "The call was not made.", failed: true });
  return {
    type: "code_execution_tool_result",
    tool_use_id: use.id,
    content: { type: "code_execution_tool_result_error", error_code },
  };
}

/** A browser call is shown once it has its result, since only that says which address a link led to. */
export function browserBlocks(
  name: string,
  written: string,
  outcome: ToolResult | Hindrance,
  seal: Seal,
  now: Date,
): { use: ServerUse; input: JsonObject; result: Block } {
  const wasRun = typeof outcome !== "string";
  const answer: ToolResult = wasRun ? outcome : { output: "", failed: true, visit: visitOf(name, written) };
  const { output, failed, visit, sources = [] } = answer;
  const input = argumentsOf(written);
  const tool = name === "search" ? "web_search" : "web_fetch";
  const use = serverUse(tool);
  const block = (content: object): Block => ({ type: `${tool}_tool_result`, tool_use_id: use.id, content });
  const fault = answer.isOverLimit ? "max_uses_exceeded" : name === "open" ? "url_not_accessible" : "unavailable";
  const error = { type: `${tool}_tool_result_error`, error_code: wasRun ? fault : outcome };
  if (name === "search") {
    // What the model read travels with the first result, and comes back with the conversation.
    const found = sources.map(({ url, title }, index) => ({
      ...{ type: "web_search_result", url, title, page_age: null },
      encrypted_content: seal.close(index === 0 ? output : ""),
    }));
    return { use, input, result: block(failed ? error : found) };
  }
  const url = visit !== undefined && "url" in visit ? visit.url : "";
  const source = { type: "text", media_type: "text/plain", data: output };
  const page = { type: "document", title: sources[0]?.title ?? null, citations: { enabled: true }, source };
  return {
    use,
    input: { ...input, url },
    result: block(failed ? error : { type: "web_fetch_result", url, retrieved_at: now.toISOString(), content: page }),
  };
}
