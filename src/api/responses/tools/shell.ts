/** The items of `shell` and `local_shell`. The model knows both as `container.exec`. */
import { describeCommand } from "../../../../tools/shell/describe-command.ts";
import type { ToolResult } from "../../../../tools/tool.ts";
import { toCommandAsRead } from "../../../model/coding/command-results.ts";
import {
  formatCommand,
  parseCommand,
  type ShellCommand,
  toCommandLine,
  wrapInBash,
} from "../../../model/coding/commands.ts";
import type { ItemByType } from "../input.ts";
import type { CommandOutput, ShellAction } from "../wire.ts";
import { type CallWriter, newCall } from "./client-calls.ts";

/** The hosted shell may be called without a command. Its item then has none, and its output has the error. */
export function toShellAction(input: string): ShellAction {
  const command = parseCommand(input);
  if ("mistake" in command) return { commands: [], timeout_ms: null, max_output_length: null };
  return { commands: [toCommandLine(command)], timeout_ms: command.timeoutMs ?? null, max_output_length: null };
}

export const writeShellCall: CallWriter = (input) => [
  { ...newCall("shell_call"), action: toShellAction(input), environment: { type: "local" } },
];

export const writeLocalShellCall: CallWriter = (input) => {
  const { words, workdir, timeoutMs } = parseCommand(input) as ShellCommand;
  const options = { ...(workdir && { working_directory: workdir }), ...(timeoutMs && { timeout_ms: timeoutMs }) };
  return [{ ...newCall("local_shell_call"), action: { type: "exec", command: [...words], env: {}, ...options } }];
};

/** The arguments of `container.exec` for a call that a client sends back. */
export function readShellCall(item: ItemByType<"shell_call" | "local_shell_call">): string {
  const timeoutMs = item.action.timeout_ms ?? undefined;
  if (item.type === "shell_call")
    return formatCommand({ words: wrapInBash(item.action.commands.join("\n")), timeoutMs });
  return formatCommand({ words: item.action.command, workdir: item.action.working_directory ?? undefined, timeoutMs });
}

const describeOutput = ({ stdout, stderr, outcome }: CommandOutput): string =>
  describeCommand({ stdout, stderr, exitCode: outcome.type === "exit" ? outcome.exit_code : null });

export const readShellOutput = ({ output }: ItemByType<"shell_call_output">): string =>
  output.map(describeOutput).join("\n");

export function toCommandOutput(result: ToolResult): CommandOutput {
  const { stdout, stderr, exitCode } = toCommandAsRead(result);
  return { stdout, stderr, outcome: exitCode === null ? { type: "timeout" } : { type: "exit", exit_code: exitCode } };
}
