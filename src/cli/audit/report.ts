import { Command, Option } from "commander";
import { computeFigures } from "../../audit/report/figures.ts";
import { renderReport } from "../../audit/report/page.ts";
import type { Totals } from "../../store/ledger-reader.ts";
import { GROUPS_HELP, groupFields, parseGroups } from "../../usage/groups.ts";
import { checkTags, type LedgerFlags, type OpenLedger, withLedger, withLedgerFlags } from "../ledger-flags.ts";
import { appendValue } from "../options.ts";
import { printJson, writeOut } from "../output.ts";
import { totalsJson } from "../totals-text.ts";

type ReportFlags = LedgerFlags & { readonly by?: readonly string[] };

const DEFAULT_FILE: string = "usage-report.html";

export const reportCommand = (): Command =>
  withLedgerFlags(new Command("report"))
    .option("--by <groups>", `add a table by these (may repeat, or have commas): ${GROUPS_HELP}`, appendValue)
    .addOption(
      new Option("-o, --output <file>", `by default ${DEFAULT_FILE}, or standard output if that is piped`).conflicts(
        "json",
      ),
    )
    .action((flags: ReportFlags) => withLedger(flags, "settled", (opened) => report(opened, flags)));

const asJson = <Row extends { readonly totals: Totals }>(row: Row): object => ({
  ...row,
  totals: totalsJson(row.totals),
});

async function report(opened: OpenLedger, { json, output, ...flags }: ReportFlags): Promise<void> {
  const { filter, zone } = opened;
  const by = flags.by && parseGroups(flags.by);
  await checkTags(opened, by ?? []);
  const ledger = await opened.ledger.asOfNow();
  const head = await ledger.head();
  const figures = await computeFigures(ledger, { made_at: new Date().toISOString(), timezone: zone, filter, by, head });
  if (json)
    return printJson({
      ...figures,
      total: asJson(figures.total),
      over_time: figures.over_time.map(asJson),
      by_key: figures.by_key.map(asJson),
      by_model: figures.by_model.map(asJson),
      by_group: figures.by_group?.map(({ names, ...row }) => ({ ...groupFields(by ?? [], names), ...asJson(row) })),
      dearest_runs: figures.dearest_runs.map((run) => asJson({ ...run, rounds: run.rounds.map(asJson) })),
    });
  const path = output ?? (process.stdout.isTTY ? DEFAULT_FILE : undefined);
  await writeOut([renderReport(figures)], path);
  if (path !== undefined) console.error(`Wrote ${path}.`);
}
