import { Command } from "commander";
import { type Subcommands, withSubcommands } from "../subcommands.ts";

const COMMANDS: Subcommands = {
  verify: {
    takes: "[options] [file]",
    summary: "check the chain, the counts and the costs; filters narrow only the totals that it prints",
    load: async () => (await import("./verify.ts")).verifyCommand(),
  },
  export: {
    takes: "[options]",
    summary: "write the ledger out",
    load: async () => (await import("./export.ts")).exportCommand(),
  },
  statement: {
    takes: "[options]",
    summary: "write one key's entries for a month, signed, and a page for finance",
    load: async () => (await import("./statement.ts")).statementCommand(),
  },
  check: {
    takes: "[options] <statement> [receipts...]",
    summary: "check a statement against your receipts, offline; exits with 1 if they differ, and 2 if some are lacking",
    load: async () => (await import("./check.ts")).checkCommand(),
  },
  "public-key": {
    takes: "[options]",
    summary: "print the key that checks this server's receipts and statements",
    load: async () => (await import("./public-key.ts")).publicKeyCommand(),
  },
  adjust: {
    takes: "[options]",
    summary: "enter a credit or a correction, with its reason",
    load: async () => (await import("./adjust.ts")).adjustCommand(),
  },
  reprice: {
    takes: "[options]",
    summary: "show what the same rounds cost under other prices or the other cache rule; changes nothing",
    load: async () => (await import("./reprice.ts")).repriceCommand(),
  },
  reconcile: {
    takes: "[options] <file>",
    summary: "set a provider's or a gateway's usage export beside the ledger; exits with 1 if they differ",
    load: async () => (await import("./reconcile.ts")).reconcileCommand(),
  },
  counts: {
    takes: "[options]",
    summary: "set a chat upstream's token counts beside our own; exits with 1 if a round is off",
    load: async () => (await import("./counts.ts")).countsCommand(),
  },
  report: {
    takes: "[options]",
    summary: "write one self-contained HTML page with charts; --json prints its figures",
    load: async () => (await import("./report.ts")).reportCommand(),
  },
};

export const auditCommand = (args: readonly string[]): Promise<Command> =>
  withSubcommands(new Command("audit"), COMMANDS, args);
