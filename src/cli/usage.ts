import { Command } from "commander";
import { RuntimeError } from "../errors.ts";
import type { Entry } from "../store/entry.ts";
import { NO_KEY } from "../store/keys.ts";
import { GROUPS_HELP, groupFields, isTimeGroup, parseGroups } from "../usage/groups.ts";
import { type FlaggedTotals, flaggedTotals, inexactText } from "../usage/inexact.ts";
import { labelText } from "../usage/labels.ts";
import { usdText } from "../usage/money.ts";
import { addTotals, countEntries, totalsBy, ZERO_TOTALS } from "../usage/totals.ts";
import { checkTags, type LedgerFlags, type OpenLedger, withLedger, withLedgerFlags } from "./ledger-flags.ts";
import { appendValue, wholeNumber } from "./options.ts";
import { printJson, showControls } from "./output.ts";
import { type TableCell, table } from "./table.ts";
import { adjustmentsText, costText, totalsJson } from "./totals-text.ts";

type UsageFlags = LedgerFlags & { readonly by?: readonly string[]; readonly limit: number };

const COUNTS: readonly string[] = ["input", "cached", "output", "reasoning"];

export const usageCommand = (): Command =>
  withLedgerFlags(new Command("usage"))
    .option(
      "--by <groups>",
      `what each row is (may repeat, or have commas): ${GROUPS_HELP} (default: day)`,
      appendValue,
    )
    .option("--limit <runs>", "how many of the latest runs --by run lists", wholeNumber, 1000)
    .action((flags: UsageFlags) =>
      withLedger(flags, "settled", (opened) => (flags.run === undefined ? showTotals : showRun)(opened, flags)),
    );

const shown = (count: number | null): TableCell => count ?? "?";

const countCells = (of: FlaggedTotals | Entry): TableCell[] =>
  [of.input_tokens, of.cached_tokens, of.output_tokens, of.reasoning_tokens].map(shown);

async function showTotals(books: OpenLedger, { by = ["day"], limit, json }: UsageFlags): Promise<void> {
  const { filter, zone } = books;
  const groups = parseGroups(by);
  await checkTags(books, groups);
  const rows = await totalsBy(groups, books, filter, { zone, maxRuns: limit });
  const mayBeCut = groups.includes("run") && rows.length >= limit;
  const total = (mayBeCut ? await flaggedTotals(books, filter, []) : rows).reduce<FlaggedTotals>(
    addTotals,
    ZERO_TOTALS,
  );
  if (rows.reduce((sum, row) => sum + countEntries(row), 0) < countEntries(total))
    console.error(`Only the latest ${limit} runs are listed; the total is of all. Raise --limit for more.`);
  if (json) {
    const named = rows.map(({ names, ...totals }) => ({ ...groupFields(groups, names), ...totalsJson(totals) }));
    return printJson({ by: groups.join(), timezone: zone, rows: named, total: totalsJson(total) });
  }
  if (rows.length === 0) return console.log("The ledger has no such rounds.");
  const cells = (totals: FlaggedTotals): TableCell[] => [
    totals.runs,
    totals.rounds,
    ...countCells(totals),
    totals.tool_calls,
    costText(totals),
  ];
  const headings = groups.map((group) => (isTimeGroup(group) ? `${group} (${zone})` : group));
  const totalRow = ["total", ...groups.slice(1).map(() => ""), ...cells(total)];
  console.log(
    table(
      [...headings, "runs", "rounds", ...COUNTS, "tool calls", "cost"],
      [...rows.map((row) => [...row.names.map(labelText), ...cells(row)]), totalRow],
      groups.length,
    ),
  );
  const notes = [adjustmentsText(total), inexactText(total)].filter(Boolean);
  if (notes.length > 0) console.log(`\n${notes.join("\n")}`);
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
  if (first.kind === "adjustment") {
    const about = `An adjustment of ${usdText(first.cost_pico_usd)} for ${first.key ?? NO_KEY}, at ${first.ended_at}`;
    return console.log(showControls(`${about}: ${first.reason}`));
  }
  const hasSources = rounds.some(({ source }) => source !== "engine");
  const rows = rounds.map((round): TableCell[] => [
    ...[round.round, round.outcome, ...countCells(round), shown(round.tool_output_tokens)],
    ...[round.tool ?? "-", round.tool_ms ?? "-", round.source === "unknown" ? "?" : usdText(round.cost_pico_usd)],
    ...(hasSources ? [round.source] : []),
  ]);
  const about: (readonly [heading: string, value: string])[] = [
    ["started", first.started_at],
    ["key", first.key ?? NO_KEY],
    ...Object.entries({ user: first.end_user, project: first.project }).flatMap(([name, label]) =>
      label ? [[name, labelText(label)] as const] : [],
    ),
    ...Object.entries(first.tags ?? {}).map(([name, label]) => [`tag:${name}`, labelText(label)] as const),
    ["model", first.model],
    ["api", first.api],
    ["cache rule", first.cache_rule],
  ];
  const headings = about.map(([heading]) => showControls(heading));
  console.log(`${table(headings, [about.map(([, value]) => value)])}\n`);
  console.log(
    table(
      ["round", "outcome", ...COUNTS, "tool output", "tool", "tool ms", "cost", ...(hasSources ? ["source"] : [])],
      [...rows, ["billed", "", ...countCells(total), "", "", "", costText(total)]],
    ),
  );
}
