import { describeCommand } from "../../../../tools/shell/describe-command.ts";
import { toCommandAsRead } from "../../../model/coding/command-results.ts";
import { formatCommand, parseCommand, toCommandLine, wrapInBash } from "../../../model/coding/commands.ts";
import { HOSTED_SHELL } from "../../../model/coding/trained-tools.ts";
import { PYTHON, type ServerCallee } from "../../../model/conversation.ts";
import { argumentText } from "../../run/decode/history.ts";
import type { BlockByType } from "../request-blocks.ts";
import type { DeclaredTool } from "../request-tools.ts";
import { serverUse, type WireForm } from "./form.ts";

/** Anthropic's later versions of `code_execution` run shell commands too. */
const PYTHON_ONLY: string = "code_execution_20250522";

export const PYTHON_FORM: WireForm<DeclaredTool, BlockByType<"server_tool_use" | "code_execution_tool_result">> = {
  serves: { tool: "python" },
  textProperty: "code",
  declare({ type }, { tools, param, permitted }) {
    const hasShell = permitted.has(HOSTED_SHELL) && type !== PYTHON_ONLY;
    if (hasShell) tools.addShell(param);
    if (!hasShell || permitted.has("python")) tools.addBuiltin("python", param);
  },
  use: () => serverUse("code_execution"),
  result({ use, outcome, made = [] }) {
    const block = { type: "code_execution_tool_result", tool_use_id: use.id } as const;
    if (typeof outcome === "string")
      return { ...block, content: { type: "code_execution_tool_result_error", error_code: outcome } };
    const { output, failed } = outcome;
    const [stdout, stderr] = failed ? ["", output] : [output, ""];
    const content = made.map(({ file_id }) => ({ type: "code_execution_output", file_id }));
    return {
      ...block,
      content: { type: "code_execution_result", stdout, stderr, return_code: failed ? 1 : 0, content },
    };
  },
  replay(block, { history, param }) {
    if (block.type === "server_tool_use") return history.call(block.id, PYTHON, argumentText(block.input.code));
    const { content } = block;
    const text = "error_code" in content ? `Error: ${content.error_code}` : content.stdout + content.stderr;
    history.result(block.tool_use_id, text, `${param}.tool_use_id`);
  },
};

/** The API needs a number, and no process exits with this one. */
const TIMED_OUT: number = -1;
const EXEC: ServerCallee = { kind: "builtin", namespace: "container", name: "exec" };

/** `command` is one line for a shell. `arguments` is what the model wrote, so that it comes back as the cache has it. */
export const SHELL_FORM: WireForm<never, BlockByType<"server_tool_use" | "bash_code_execution_tool_result">> = {
  serves: { tool: "container", name: "exec" },
  inputAtEnd({ input }) {
    const command = parseCommand(input);
    return { command: "mistake" in command ? "" : toCommandLine(command), arguments: input };
  },
  use: () => serverUse("bash_code_execution"),
  result({ use, outcome, made = [] }) {
    const block = { type: "bash_code_execution_tool_result", tool_use_id: use.id } as const;
    if (typeof outcome === "string")
      return { ...block, content: { type: "bash_code_execution_tool_result_error", error_code: outcome } };
    const { stdout, stderr, exitCode } = toCommandAsRead(outcome);
    const content = made.map(({ file_id }) => ({ type: "bash_code_execution_output", file_id }));
    const return_code = exitCode ?? TIMED_OUT;
    return { ...block, content: { type: "bash_code_execution_result", stdout, stderr, return_code, content } };
  },
  replay(block, { history, param }) {
    if (block.type === "server_tool_use") {
      const { command, arguments: written } = block.input;
      const input = typeof written === "string" ? written : formatCommand({ words: wrapInBash(argumentText(command)) });
      return history.call(block.id, EXEC, input);
    }
    const { content } = block;
    const text =
      "error_code" in content
        ? `Error: ${content.error_code}`
        : describeCommand({
            ...content,
            exitCode: content.return_code === TIMED_OUT ? null : (content.return_code ?? 0),
          });
    history.result(block.tool_use_id, text, `${param}.tool_use_id`);
  },
};
