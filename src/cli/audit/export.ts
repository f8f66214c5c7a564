import { Command, InvalidArgumentError, Option } from "commander";
import { asCsv, asJsonl } from "../../audit/export.ts";
import { asFocus } from "../../audit/focus.ts";
import { flaggedTotals, inexactText } from "../../usage/inexact.ts";
import { type LedgerFlags, type OpenLedger, withLedger, withLedgerFlags } from "../ledger-flags.ts";
import { writeOut } from "../output.ts";

interface FocusFlags {
  readonly provider: string;
  readonly pricedOnly?: boolean;
}

type Writer = (opened: OpenLedger, flags: FocusFlags) => AsyncIterable<string> | Promise<AsyncIterable<string>>;

const warnOfUnpriced = (usage: string): void => console.error(`warning: left out for want of a price: ${usage}`);

function name(text: string): string {
  if (/\S/.test(text)) return text.trim();
  throw new InvalidArgumentError("A name cannot be empty.");
}

const WRITERS = {
  jsonl: ({ ledger, filter }) => asJsonl(ledger, filter),
  csv: ({ ledger, filter }) => asCsv(ledger, filter),
  async focus({ filter, zone, ...books }: OpenLedger, { provider, pricedOnly }: FocusFlags) {
    // FOCUS rows are sums, and have no column that could flag inexact counts.
    const [total] = await flaggedTotals(books, filter, []);
    if (total?.inexact) console.error(`warning: ${inexactText(total)}`);
    return asFocus(books.ledger, filter, { zone, provider, onUnpriced: pricedOnly ? warnOfUnpriced : undefined });
  },
} as const satisfies Record<string, Writer>;

type ExportFlags = LedgerFlags & FocusFlags & { readonly format?: keyof typeof WRITERS };

export const exportCommand = (): Command =>
  withLedgerFlags(new Command("export"))
    .addOption(
      new Option("--format <format>", "jsonl by default, and csv for an --output that ends in .csv").choices(
        Object.keys(WRITERS),
      ),
    )
    .option("-o, --output <file>", "write to this file, and not to standard output")
    .option("--provider <name>", "for focus: who runs this server and issues the bill", name, "harmony-runtime")
    .option("--priced-only", "for focus: leave out usage that has no price, and do not refuse it")
    .action(({ output, format = /\.csv$/i.test(output ?? "") ? "csv" : "jsonl", ...flags }: ExportFlags) =>
      withLedger({ ...flags, output }, "settled", async (opened) =>
        writeOut(await WRITERS[format](opened, flags), output),
      ),
    );
