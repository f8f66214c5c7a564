#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command } from "commander";
import { messageOf, RuntimeError } from "../errors.ts";
import { auditCommand } from "./audit.ts";
import { benchCommand } from "./bench.ts";
import { chatCommand } from "./chat.ts";
import { stopProgress } from "./download-hooks.ts";
import { keysCommand } from "./keys.ts";
import { pullCommand } from "./pull.ts";
import { serveCommand } from "./serve.ts";
import { usageCommand } from "./usage.ts";

const { version, description }: { version: string; description: string } = createRequire(import.meta.url)(
  "#package/package.json",
);

const program: Command = new Command("runtime").description(description).version(version);
for (const command of [
  chatCommand(),
  serveCommand(),
  pullCommand(),
  usageCommand(),
  auditCommand(),
  keysCommand(),
  benchCommand(),
])
  program.addCommand(command);

try {
  await program.parseAsync();
} catch (error) {
  stopProgress();
  // A refusal by the system, such as a folder that cannot be written, is no bug and needs no stack.
  if (!(error instanceof RuntimeError || (error instanceof Error && "syscall" in error))) throw error;
  process.stderr.write(`error: ${messageOf(error)}\n`);
  process.exitCode = 1;
}
