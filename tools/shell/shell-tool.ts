import type { PythonTool } from "../python/python-tool.ts";
import { type Cell, joinLines } from "../sandbox/sandbox.ts";
import type { Call, SessionOptions, Tool, ToolResult, ToolSession } from "../tool.ts";
import { describeCommand } from "./describe-command.ts";
import { parseShellCall } from "./parse-call.ts";

/** For a command that did not start, or whose sandbox died. A shell gives this for one that it cannot run. */
const NO_OUTCOME_EXIT: number = 126;
const SELF_TEST: string = JSON.stringify({ command: "echo bash $BASH_VERSION" });

/** The sandbox's `output` has only the runtime's warnings. They go with stderr, which every API has a place for. */
function showCommand({ command, ...result }: ToolResult): ToolResult {
  const { stdout, stderr, exitCode } = command ?? { stdout: "", stderr: "", exitCode: NO_OUTCOME_EXIT };
  const shown = { stdout, stderr: result.output ? joinLines(stderr, result.output) : stderr, exitCode };
  return { ...result, output: describeCommand(shown), command: shown };
}

const showText = ({ command, ...result }: ToolResult): ToolResult => ({
  ...result,
  output: joinLines(command?.stdout, command?.stderr, result.output),
});

async function callShell(python: ToolSession, call: Call, signal: AbortSignal): Promise<ToolResult> {
  signal.throwIfAborted();
  const command = parseShellCall(call);
  const show = (call.name ?? "exec") === "exec" ? showCommand : showText;
  if (typeof command === "string") return show({ output: `[ERROR] ${command}`, failed: true });
  const cell: Cell = { ...call, command };
  return show(await python.call(cell, signal));
}

/** Runs commands, and reads and patches files, in the container of Python's native sandbox. */
export class ShellTool implements Tool {
  readonly usesContainer: boolean = true;
  readonly host: { readonly name: string; readonly tool: PythonTool };
  /** Rejects, with the cause and the remedy, where there is no native sandbox. */
  readonly ready: Promise<void>;

  constructor(python: PythonTool) {
    this.host = { name: "python", tool: python };
    this.ready = python.findWhyEmbedded().then((whyEmbedded) => {
      if (whyEmbedded === undefined) return python.ready;
      throw new Error(`The shell tool is unavailable, since it runs only in the native sandbox. ${whyEmbedded}`);
    });
    // The failure is reported to whoever waits for this, or makes a call.
    this.ready.catch(() => undefined);
  }

  async check(): Promise<string> {
    await this.ready;
    const session = this.open();
    const { command, failed, output } = await session
      .call({ input: SELF_TEST }, new AbortController().signal)
      .finally(() => session.close());
    if (failed) throw new Error(`The shell failed its first command (${output}). Install bash.`);
    return `${command?.stdout.trim()}, in Python's native sandbox.`;
  }

  open(options?: SessionOptions, python: ToolSession = this.host.tool.open(options)): ToolSession {
    return { ...python, call: (call, signal) => this.ready.then(() => callShell(python, call, signal)) };
  }

  close(): Promise<void> {
    return this.host.tool.close();
  }
}
