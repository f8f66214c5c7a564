#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command } from "commander";
import { messageOf, RuntimeError } from "../errors.ts";
import { stopProgress } from "./download-hooks.ts";

const COMMANDS: ReadonlyMap<string, () => Promise<Command>> = new Map([
  ["chat", async () => (await import("./chat.ts")).chatCommand()],
  ["serve", async () => (await import("./serve.ts")).serveCommand()],
  ["pull", async () => (await import("./pull.ts")).pullCommand()],
  ["usage", async () => (await import("./usage.ts")).usageCommand()],
  ["audit", async () => (await import("./audit.ts")).auditCommand()],
  ["keys", async () => (await import("./keys.ts")).keysCommand()],
  ["move", async () => (await import("./move.ts")).moveCommand()],
  ["bench", async () => (await import("./bench.ts")).benchCommand()],
  ["doctor", async () => (await import("./doctor.ts")).doctorCommand()],
]);

const { version, description }: { version: string; description: string } = createRequire(import.meta.url)(
  "#package/package.json",
);

const program: Command = new Command("runtime").description(description).version(version);
// Loading them all would double the time that `usage` takes.
const named: (() => Promise<Command>) | undefined = COMMANDS.get(process.argv[2] ?? "");
for (const load of named === undefined ? COMMANDS.values() : [named]) program.addCommand(await load());

try {
  await program.parseAsync();
} catch (error) {
  stopProgress();
  // A refusal by the system, such as a folder that cannot be written, is no bug and needs no stack.
  if (!(error instanceof RuntimeError || (error instanceof Error && "syscall" in error))) throw error;
  process.stderr.write(`error: ${messageOf(error)}\n`);
  process.exitCode = 1;
}
