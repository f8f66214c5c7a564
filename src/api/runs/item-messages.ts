/** A response's output items as plain messages. The console bundles this file, so it imports nothing of Node's. */
import { describeCommand } from "../../../tools/shell/describe-command.ts";
import type { RoundMessage } from "../../audit/runs/record.ts";
import type { OutputItem } from "../responses/wire.ts";

const joinTexts = (parts: readonly { readonly text: string }[]): string => parts.map(({ text }) => text).join("\n\n");

const toCall = (name: string, text: string, result?: string | null, failed: boolean = false): RoundMessage[] => [
  { type: "call", name, text },
  ...(typeof result === "string" ? [{ type: "result", text: result, failed } as const] : []),
];

export function toMessages(item: OutputItem): RoundMessage[] {
  const failed = item.status === "failed";
  switch (item.type) {
    case "reasoning": {
      const text = joinTexts([...item.content, ...item.summary]);
      return text === "" ? [] : [{ type: "analysis", text }];
    }
    case "message":
      return [{ type: item.phase === "commentary" ? "commentary" : "final", text: joinTexts(item.content) }];
    case "function_call":
      return toCall(item.name, item.arguments);
    case "custom_tool_call":
      return toCall(item.name, item.input);
    case "code_interpreter_call": {
      const logs = item.outputs?.flatMap((output) => (output.type === "logs" ? output.logs : []));
      return toCall("python", item.code, logs?.join("\n"), failed);
    }
    case "shell_call":
      return toCall("shell", item.action.commands.join("\n"));
    case "shell_call_output": {
      const texts = item.output.map(({ outcome, ...streams }) =>
        describeCommand({ ...streams, exitCode: outcome.type === "exit" ? outcome.exit_code : null }),
      );
      return [{ type: "result", text: texts.join("\n"), failed }];
    }
    case "web_search_call":
      return toCall("browser", item.arguments, item.output, failed);
    case "mcp_call":
      return toCall(`${item.server_label}.${item.name}`, item.arguments, item.output ?? item.error?.message, failed);
    case "mcp_approval_request":
      return toCall(`${item.server_label}.${item.name}`, item.arguments);
    case "compaction":
      return [{ type: "commentary", text: "*The history was compacted here.*" }];
    case "mcp_list_tools":
      return [];
    default: {
      const { type, id, status, ...fields } = item as Record<string, unknown>;
      return toCall(String(type), JSON.stringify(fields));
    }
  }
}
