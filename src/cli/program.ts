import { createRequire } from "node:module";
import { Command } from "commander";
import { errorMessage, RuntimeError } from "../errors.ts";
import { refuseRepeatedFlags } from "./options.ts";
import { type Subcommands, withSubcommands } from "./subcommands.ts";

const COMMANDS: Subcommands = {
  chat: {
    takes: "[options] [prompt...]",
    summary: "talk in the terminal; with a prompt or piped input, answer once",
    load: async () => (await import("./chat/command.ts")).chatCommand(),
  },
  serve: {
    takes: "[options]",
    summary: "serve the Responses, Chat Completions, Completions and Messages APIs",
    load: async () => (await import("./serve.ts")).serveCommand(),
  },
  pull: {
    takes: "[options] <model>",
    summary: "download and convert a model, or check and mend one that is already here",
    load: async () => (await import("./pull.ts")).pullCommand(),
  },
  list: {
    takes: "[options]",
    summary: "show the models that are on disk",
    load: async () => (await import("./models-on-disk.ts")).listCommand(),
  },
  rm: {
    takes: "[options] <model...>",
    summary: "remove downloaded models and their conversions",
    load: async () => (await import("./models-on-disk.ts")).rmCommand(),
  },
  "install-cuda": {
    takes: "[options]",
    summary: "download what an NVIDIA GPU needs, and try the GPU",
    load: async () => (await import("./install-cuda.ts")).installCudaCommand(),
  },
  packages: {
    takes: "[options] [command]",
    summary: "list, download, add and remove the packages of the python tool",
    load: async () => (await import("./packages.ts")).packagesCommand(),
  },
  runs: {
    takes: "[options] [command]",
    summary: "list the runs, and show what one did, round by round",
    load: async () => (await import("./runs/command.ts")).runsCommand(),
  },
  usage: {
    takes: "[options]",
    summary: "show totals from the ledger; with --run, that run's rounds",
    load: async () => (await import("./usage.ts")).usageCommand(),
  },
  audit: {
    takes: "[options] [command]",
    summary: "check, export and examine the ledger",
    load: async (args) => (await import("./audit/command.ts")).auditCommand(args),
  },
  keys: {
    takes: "[options] [command]",
    summary: "make, list, limit, rotate and revoke API keys",
    load: async () => (await import("./keys.ts")).keysCommand(),
  },
  backup: {
    takes: "[options] <file>",
    summary: "copy the data folder's database to one file, also while a server is using it",
    load: async () => (await import("./backup.ts")).backupCommand(),
  },
  restore: {
    takes: "[options] <file>",
    summary: "verify a backup, and make it the database of a new data folder",
    load: async () => (await import("./backup.ts")).restoreCommand(),
  },
  move: {
    takes: "[options]",
    summary: "copy the data folder's database into the empty PostgreSQL database of --database-url, and verify it",
    load: async () => (await import("./move.ts")).moveCommand(),
  },
  bench: {
    takes: "[options]",
    summary: "measure a model's speed on this machine",
    load: async () => (await import("./bench.ts")).benchCommand(),
  },
  doctor: {
    takes: "[options]",
    summary: "say what works here, and how to mend what does not",
    load: async () => (await import("./doctor.ts")).doctorCommand(),
  },
};

const { version, description }: { version: string; description: string } = createRequire(import.meta.url)(
  "#package/package.json",
);

export async function runProgram(args: readonly string[]): Promise<void> {
  const program = await withSubcommands(
    new Command("runtime").description(description).version(version),
    COMMANDS,
    args,
  );
  refuseRepeatedFlags(program);
  try {
    await program.parseAsync(args, { from: "user" });
  } catch (error) {
    (await import("./download-hooks.ts")).stopProgress();
    // A system error, such as a folder that cannot be written, is not a bug and needs no stack trace.
    if (!(error instanceof RuntimeError || (error instanceof Error && "syscall" in error))) throw error;
    process.stderr.write(`error: ${errorMessage(error)}\n`);
    process.exitCode = 1;
  }
}
