import { Command, Option } from "commander";
import { RuntimeError } from "../errors.ts";
import type { Entry } from "../store/entry.ts";
import { NO_KEY } from "../store/keys.ts";
import { type FlaggedTotals, flaggedTotals, inexactText } from "../usage/inexact.ts";
import { usdText } from "../usage/money.ts";
import { addTotals, GROUPS, type TotalsGroup, totalsBy, ZERO_TOTALS } from "../usage/totals.ts";
import { type LedgerFlags, type OpenLedger, withLedger, withLedgerFlags } from "./ledger-flags.ts";
import { wholeNumber } from "./options.ts";
import { printJson } from "./output.ts";
import { type TableCell, table } from "./table.ts";
import { costText, totalsJson } from "./totals-text.ts";

type UsageFlags = LedgerFlags & { readonly by: TotalsGroup; readonly limit: number };

const COUNTS: readonly string[] = ["input", "cached", "output", "reasoning"];

export const usageCommand = (): Command =>
  withLedgerFlags(new Command("usage"))
    .addOption(new Option("--by <group>", "what each row is").choices(GROUPS).default("day"))
    .option("--limit <runs>", "how many of the latest runs --by run lists", wholeNumber, 1000)
    .action((flags: UsageFlags) =>
      withLedger(flags, "settled", (opened) => (flags.run === undefined ? showTotals : showRun)(opened, flags)),
    );

const shown = (count: number | null): TableCell => count ?? "?";

const countCells = (of: FlaggedTotals | Entry): TableCell[] =>
  [of.input_tokens, of.cached_tokens, of.output_tokens, of.reasoning_tokens].map(shown);

async function showTotals({ filter, zone, ...books }: OpenLedger, { by, limit, json }: UsageFlags): Promise<void> {
  const rows = await totalsBy(by, books, filter, { zone, maxRuns: limit });
  const mayBeCut = by === "run" && rows.length === limit;
  const total = (mayBeCut ? await flaggedTotals(books, filter, []) : rows).reduce<FlaggedTotals>(
    addTotals,
    ZERO_TOTALS,
  );
  if (rows.reduce((sum, { rounds }) => sum + rounds, 0) < total.rounds)
    console.error(`Only the latest ${limit} runs are listed; the total is of all. Raise --limit for more.`);
  if (json) {
    const named = rows.map(({ name, ...totals }) => ({ [by === "run" ? "run_id" : by]: name, ...totalsJson(totals) }));
    return printJson({ by, timezone: zone, rows: named, total: totalsJson(total) });
  }
  if (rows.length === 0) return console.log("The ledger has no such rounds.");
  const cells = (totals: FlaggedTotals): TableCell[] => [
    totals.runs,
    totals.rounds,
    ...countCells(totals),
    totals.tool_calls,
    costText(totals),
  ];
  console.log(
    table(
      [by === "day" ? `day (${zone})` : by, "runs", "rounds", ...COUNTS, "tool calls", "cost"],
      [...rows.map((row) => [row.name ?? NO_KEY, ...cells(row)]), ["total", ...cells(total)]],
    ),
  );
  if (total.inexact) console.log(`\n${inexactText(total)}`);
}

async function showRun({ filter, ...books }: OpenLedger, { run, json }: UsageFlags): Promise<void> {
  const rounds: Entry[] = [];
  for await (const page of books.ledger.entries(filter)) rounds.push(...page);
  const [first] = rounds;
  const [total] = await flaggedTotals(books, filter, []);
  if (first === undefined || total === undefined) {
    const problem = `The ledger has no rounds of the run ${JSON.stringify(run)}.`;
    throw new RuntimeError({ code: "not_found", problem, remedy: "`runtime usage --by run` lists the runs." });
  }
  if (json) return printJson({ run_id: run, rounds, total: totalsJson(total) });
  const hasSources = rounds.some(({ source }) => source !== "engine");
  const rows = rounds.map((round): TableCell[] => [
    ...[round.round, round.outcome, ...countCells(round), shown(round.tool_output_tokens)],
    ...[round.tool ?? "-", round.tool_ms ?? "-", round.source === "unknown" ? "?" : usdText(round.cost_pico_usd)],
    ...(hasSources ? [round.source] : []),
  ]);
  const about = [first.started_at, first.key ?? NO_KEY, first.model, first.api, first.cache_rule];
  console.log(`${table(["started", "key", "model", "api", "cache rule"], [about])}\n`);
  console.log(
    table(
      ["round", "outcome", ...COUNTS, "tool output", "tool", "tool ms", "cost", ...(hasSources ? ["source"] : [])],
      [...rows, ["billed", "", ...countCells(total), "", "", "", costText(total)]],
    ),
  );
}
