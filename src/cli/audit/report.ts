import { Command, Option } from "commander";
import type { Database } from "../../store/database.ts";
import type { Totals } from "../../store/ledger-reader.ts";
import { figuresOf, type Head } from "../../usage/audit/report/figures.ts";
import { pageOf } from "../../usage/audit/report/page.ts";
import { type LedgerFlags, type OpenLedger, withDatabase, withLedger, withLedgerFlags } from "../ledger-flags.ts";
import { printJson, writeOut } from "../output.ts";
import { totalsJson } from "../totals-text.ts";

type ReportFlags = LedgerFlags & { readonly output?: string };

const DEFAULT_FILE: string = "usage-report.html";

export const reportCommand = (): Command =>
  withLedgerFlags(new Command("report"))
    .description("write one self-contained HTML page with charts; --json prints its figures")
    .addOption(
      new Option("-o, --output <file>", `by default ${DEFAULT_FILE}, or standard output if that is piped`).conflicts(
        "json",
      ),
    )
    .action((flags: ReportFlags) => withLedger(flags, "settled", (opened) => report(opened, flags)));

async function headOf(database: Database): Promise<Head | null> {
  const last = database.sql.selectFrom("ledger").select(["sequence", "hash"]).orderBy("sequence", "desc").limit(1);
  return (await database.read(last))[0] ?? null;
}

const asJson = <Row extends { readonly totals: Totals }>(row: Row): object => ({
  ...row,
  totals: totalsJson(row.totals),
});

async function report({ ledger, filter, zone, settings }: OpenLedger, { json, output }: ReportFlags): Promise<void> {
  const head = await withDatabase(settings, headOf);
  const figures = await figuresOf(ledger, { made_at: new Date().toISOString(), timezone: zone, filter, head });
  if (json)
    return printJson({
      ...figures,
      total: asJson(figures.total),
      over_time: figures.over_time.map(asJson),
      by_key: figures.by_key.map(asJson),
      by_model: figures.by_model.map(asJson),
      dearest_runs: figures.dearest_runs.map((run) => asJson({ ...run, rounds: run.rounds.map(asJson) })),
    });
  const path = output ?? (process.stdout.isTTY ? DEFAULT_FILE : undefined);
  await writeOut([pageOf(figures)], path);
  if (path !== undefined) console.error(`Wrote ${path}.`);
}
