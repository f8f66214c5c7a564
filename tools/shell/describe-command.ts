import type { CommandResult } from "../tool.ts";

/** What the model reads of a command, both in its run and when a client sends the result back. */
export function describeCommand({ stdout, stderr, exitCode }: CommandResult): string {
  const ending = exitCode === null ? "[Timed out]" : `[Exit code ${exitCode}]`;
  return [stdout.trimEnd(), stderr.trimEnd(), ending].filter(Boolean).join("\n");
}
