/** The table of the tools that the runtime runs. Each has its form in forms/. */
import { type ServerCallee, serverToolName } from "../../model/conversation.ts";
import { browserForm } from "./forms/browser.ts";
import { PYTHON_FORM, SHELL_FORM } from "./forms/execution.ts";
import type { Replay, WireForm } from "./forms/form.ts";
import { MCP_FORM } from "./forms/mcp.ts";
import type { InputBlock } from "./request-blocks.ts";

/** Keyed by the API's name for the tool, which is the prefix of its declaration type and its block types. */
export const BLOCK_FORMS: ReadonlyMap<string, WireForm> = new Map<string, WireForm>([
  ["code_execution", PYTHON_FORM],
  ["bash_code_execution", SHELL_FORM],
  ["web_search", browserForm("web_search")],
  ["web_fetch", browserForm("web_fetch")],
  ["mcp", MCP_FORM],
]);

export const findFormByType = (type: string): WireForm | undefined =>
  [...BLOCK_FORMS].find(([name]) => type.startsWith(name))?.[1];

/** A call to a tool that only Anthropic runs, from a conversation that began there. */
function replayForeign(block: InputBlock, { history, param }: Replay): void {
  if (block.type === "server_tool_use")
    history.call(block.id, { kind: "function", name: block.name }, JSON.stringify(block.input));
  else if ("tool_use_id" in block) {
    const text = JSON.stringify(block.content, (key, value) => (key.startsWith("encrypted_") ? "[left out]" : value));
    history.result(block.tool_use_id, text, `${param}.tool_use_id`);
  }
}

/** Undefined for a block that is no part of a server-side call. */
export function findReplay(block: InputBlock): WireForm["replay"] | undefined {
  if (!/._tool_(?:use|result)$/.test(block.type)) return undefined;
  const tool = block.type === "server_tool_use" ? block.name : block.type.replace(/_tool_\w+$/, "");
  const isMisnamed = block.type === "server_tool_use" && tool === "mcp";
  return (isMisnamed ? undefined : BLOCK_FORMS.get(tool)?.replay) ?? replayForeign;
}

/** A function without its own form, such as the browser's `find`, uses its tool's last form. */
export function findBlockForm(callee: ServerCallee): WireForm {
  const forms = [...BLOCK_FORMS.values()].filter(({ serves }) => serves?.tool === serverToolName(callee));
  return forms.find(({ serves }) => serves?.name === callee.name) ?? forms.at(-1) ?? MCP_FORM;
}
