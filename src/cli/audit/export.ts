import { Command, Option } from "commander";
import { asCsv, asJsonl } from "../../usage/audit/export.ts";
import { type LedgerFlags, type OpenLedger, withLedger, withLedgerFlags } from "../ledger-flags.ts";
import { writeOut } from "../output.ts";

const WRITERS = {
  jsonl: ({ ledger, filter }) => asJsonl(ledger, filter),
  csv: ({ ledger, filter }) => asCsv(ledger, filter),
} as const satisfies Record<string, (opened: OpenLedger) => AsyncIterable<string>>;

type ExportFlags = LedgerFlags & { readonly format?: keyof typeof WRITERS; readonly output?: string };

export const exportCommand = (): Command =>
  withLedgerFlags(new Command("export"))
    .description("write the ledger out")
    .addOption(
      new Option("--format <format>", "jsonl by default, and csv for an --output that ends in .csv").choices(
        Object.keys(WRITERS),
      ),
    )
    .option("-o, --output <file>", "write to this file, and not to standard output")
    .action(({ output, format = /\.csv$/i.test(output ?? "") ? "csv" : "jsonl", ...flags }: ExportFlags) =>
      withLedger(flags, "settled", (opened) => writeOut(WRITERS[format](opened), output)),
    );
