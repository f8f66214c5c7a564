import { Command, InvalidArgumentError, Option } from "commander";
import { type ColumnNames, FILE_FIELDS } from "../../audit/reconcile/columns.ts";
import { readExportedEntries } from "../../audit/reconcile/exported-entries.ts";
import { DECIMAL_MARKS } from "../../audit/reconcile/numbers.ts";
import { reconcile } from "../../audit/reconcile/reconcile.ts";
import { GRAINS } from "../../audit/reconcile/row-times.ts";
import { Runs } from "../../audit/reconcile/runs.ts";
import { type ParseOptions, readUsageFile } from "../../audit/reconcile/statement.ts";
import { DATE_ORDERS } from "../../audit/reconcile/times.ts";
import { limitHeapGrowth } from "../heap.ts";
import { type LedgerFlags, parseSelection, type Selection, withLedger, withLedgerFlags } from "../ledger-flags.ts";
import { wholeNumber } from "../options.ts";
import { printJson, writeOut } from "../output.ts";
import { reconciliationJson, reconciliationText } from "./reconcile-output.ts";

type ReconcileFlags = LedgerFlags & Omit<ParseOptions, "zone"> & { readonly window: number; readonly export?: string };

const MAX_WINDOW_SECONDS: number = 86_400;

/** A column's name may contain commas, so only a comma before `word=` is a separator. */
function columns(text: string, earlier: ColumnNames = {}): ColumnNames {
  const pairs = text.split(/,(?=\s*\w+\s*=)/).map((pair) => {
    const [, field, name = ""] = /^\s*(\w+)\s*=(.*)$/s.exec(pair) ?? [];
    if (FILE_FIELDS.some((known) => known === field)) return [field, name.trim()];
    throw new InvalidArgumentError(`Write FIELD=COLUMN, where FIELD is one of ${FILE_FIELDS.join(", ")}.`);
  });
  return { ...earlier, ...Object.fromEntries(pairs) };
}

function seconds(text: string): number {
  if (wholeNumber(text) <= MAX_WINDOW_SECONDS) return Number(text);
  throw new InvalidArgumentError(`The most is a day, ${MAX_WINDOW_SECONDS}.`);
}

export const reconcileCommand = (): Command =>
  withLedgerFlags(new Command("reconcile"))
    .argument("<file>", "CSV, JSON or JSONL, with a row for each request or with totals")
    .option("--export <file>", "compare with this export of the ledger, in place of the database")
    .option(
      "--columns <field=name,...>",
      'the file\'s own names: "input=Tokens in,cost=Fee"; "cost=" leaves one out; may repeat',
      columns,
    )
    .addOption(new Option("--per <unit>", "what a row covers, if that is not plain from the file").choices(GRAINS))
    .addOption(new Option("--decimal <mark>", "how to read 1.234, if the file leaves it open").choices(DECIMAL_MARKS))
    .addOption(new Option("--dates <order>", "how to read 01/02/2026, if the file leaves it open").choices(DATE_ORDERS))
    .option("--window <seconds>", "how far a row without our id may be from its run's time", seconds, 120)
    .action(async (file: string, flags: ReconcileFlags) => {
      limitHeapGrowth();
      if (flags.export === undefined)
        return withLedger(flags, "settled", (opened) =>
          compare(file, new Runs(opened.ledger, opened.filter), opened, flags),
        );
      const selection = await parseSelection(flags);
      await compare(file, await Runs.fromExport(readExportedEntries(flags.export), selection.filter), selection, flags);
    });

async function compare(file: string, runs: Runs, { filter, zone }: Selection, flags: ReconcileFlags): Promise<void> {
  const statement = await readUsageFile(file, { ...flags, zone });
  const result = await reconcile(statement, runs, { filter, zone, windowMs: flags.window * 1000 });
  if (result.differences.length > 0) process.exitCode = 1;
  if (flags.json) printJson(reconciliationJson(statement, result));
  else await writeOut(reconciliationText(statement, result, zone));
}
