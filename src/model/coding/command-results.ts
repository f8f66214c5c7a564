import { describeCommand } from "../../../tools/shell/describe-command.ts";
import type { CommandResult, ToolResult } from "../../../tools/tool.ts";

/** A result that was cut to fit the context is sent as it was cut, or it would come back whole in the next request. */
export function toCommandAsRead({ output, command }: ToolResult): CommandResult {
  if (command === undefined) return { stdout: "", stderr: output, exitCode: 1 };
  if (describeCommand(command) === output) return command;
  const empty = { stdout: "", stderr: "", exitCode: command.exitCode };
  const ending = describeCommand(empty);
  return { ...empty, stdout: output.endsWith(ending) ? output.slice(0, -ending.length) : output };
}
