import { Command, Option } from "commander";
import { RuntimeError } from "../errors.ts";
import type { Entry } from "../store/entry.ts";
import { NO_KEY } from "../store/keys.ts";
import type { Totals } from "../store/ledger-reader.ts";
import { usdText } from "../usage/money.ts";
import { GROUPS, type Group, NOTHING, plus, totalsBy } from "../usage/totals.ts";
import { type LedgerFlags, type OpenLedger, withLedger, withLedgerFlags } from "./ledger-flags.ts";
import { wholeNumber } from "./options.ts";
import { printJson } from "./output.ts";
import { type Cell, table } from "./table.ts";
import { costText, totalsJson } from "./totals-text.ts";

type UsageFlags = LedgerFlags & { readonly by: Group; readonly limit: number };

const COUNTS: readonly string[] = ["input", "cached", "output", "reasoning"];

export const usageCommand = (): Command =>
  withLedgerFlags(new Command("usage"))
    .description("show totals from the ledger; with --run, that run's rounds")
    .addOption(new Option("--by <group>", "what each row is").choices(GROUPS).default("day"))
    .option("--limit <runs>", "how many of the latest runs --by run lists", wholeNumber, 1000)
    .action((flags: UsageFlags) =>
      withLedger(flags, "settled", (opened) => (flags.run === undefined ? showTotals : showRun)(opened, flags)),
    );

const countsOf = (of: Totals | Entry): number[] => [
  of.input_tokens ?? 0,
  of.cached_tokens ?? 0,
  of.output_tokens ?? 0,
  of.reasoning_tokens ?? 0,
];

async function showTotals({ ledger, filter, zone }: OpenLedger, { by, limit, json }: UsageFlags): Promise<void> {
  const rows = await totalsBy(by, ledger, filter, { zone, maxRuns: limit });
  const mayBeCut = by === "run" && rows.length === limit;
  const total = (mayBeCut ? await ledger.totals(filter, []) : rows).reduce<Totals>(plus, NOTHING);
  if (rows.reduce((sum, { rounds }) => sum + rounds, 0) < total.rounds)
    console.error(`Only the latest ${limit} runs are listed; the total is of all. Raise --limit for more.`);
  if (json) {
    const named = rows.map(({ name, ...totals }) => ({ [by === "run" ? "run_id" : by]: name, ...totalsJson(totals) }));
    return printJson({ by, timezone: zone, rows: named, total: totalsJson(total) });
  }
  if (rows.length === 0) return console.log("The ledger has no such rounds.");
  const cells = (totals: Totals): Cell[] => [
    totals.runs,
    totals.rounds,
    ...countsOf(totals),
    totals.tool_calls,
    costText(totals),
  ];
  console.log(
    table(
      [by === "day" ? `day (${zone})` : by, "runs", "rounds", ...COUNTS, "tool calls", "cost"],
      [...rows.map((row) => [row.name ?? NO_KEY, ...cells(row)]), ["total", ...cells(total)]],
    ),
  );
}

async function showRun({ ledger, filter }: OpenLedger, { run, json }: UsageFlags): Promise<void> {
  const rounds: Entry[] = [];
  for await (const page of ledger.entries(filter)) rounds.push(...page);
  const [first] = rounds;
  const [total] = await ledger.totals(filter, []);
  if (first === undefined || total === undefined) {
    const problem = `The ledger has no rounds of the run ${JSON.stringify(run)}.`;
    throw new RuntimeError({ code: "not_found", problem, remedy: "`runtime usage --by run` lists the runs." });
  }
  if (json) return printJson({ run_id: run, rounds, total: totalsJson(total) });
  const rows = rounds.map((round): Cell[] => [
    ...[round.round, round.outcome, ...countsOf(round), round.tool_output_tokens ?? 0],
    ...[round.tool ?? "-", round.tool_ms ?? "-", usdText(round.cost_pico_usd)],
  ]);
  const about = [first.started_at, first.key ?? NO_KEY, first.model, first.api, first.cache_rule];
  console.log(`${table(["started", "key", "model", "api", "cache rule"], [about])}\n`);
  console.log(
    table(
      ["round", "outcome", ...COUNTS, "tool output", "tool", "tool ms", "cost"],
      [...rows, ["billed", "", ...countsOf(total), "", "", "", costText(total)]],
    ),
  );
}
