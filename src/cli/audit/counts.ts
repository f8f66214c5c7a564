import { Command, InvalidArgumentError } from "commander";
import { type Counts, compareCounts } from "../../audit/compare-counts.ts";
import { pluralize } from "../../usage/count-text.ts";
import { type LedgerFlags, type OpenLedger, withLedger, withLedgerFlags } from "../ledger-flags.ts";
import { printJson } from "../output.ts";
import { type TableCell, table } from "../table.ts";

type CountsFlags = LedgerFlags & { readonly tolerance: number; readonly slack: number };

const HEADINGS: readonly string[] = ["input", "ours", "difference", "output", "ours", "difference"];

function amount(text: string): number {
  if (/^\d{1,9}(?:\.\d+)?$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Write a number from 0 up, such as 5 or 0.5.");
}

export const countsCommand = (): Command =>
  withLedgerFlags(new Command("counts"))
    .option("--tolerance <percent>", "how far a round's count may be from ours", amount, 5)
    .option("--slack <tokens>", "and by how many tokens more", amount, 32)
    .action((flags: CountsFlags) => withLedger(flags, "untouched", (opened) => show(opened, flags)));

const compareCells = (given: number, own: number): TableCell[] => [
  given,
  own,
  own === 0 ? "-" : `${given > own ? "+" : ""}${((100 * (given - own)) / own).toFixed(1)}%`,
];

const toCells = (counts: Counts): TableCell[] => [
  ...compareCells(counts.input_tokens, counts.own_input_tokens),
  ...compareCells(counts.output_tokens, counts.own_output_tokens),
];

async function show({ ledger, filter }: OpenLedger, { tolerance, slack, json }: CountsFlags): Promise<void> {
  const { models, furthest_off } = await compareCounts(ledger.entries(filter), { percent: tolerance, tokens: slack });
  const ok = furthest_off.length === 0;
  if (!ok) process.exitCode = 1;
  if (json) return printJson({ ok, tolerance_percent: tolerance, slack_tokens: slack, models, furthest_off });
  if (models.length === 0) return console.log("The ledger has no such rounds with a provider's counts.");

  const sumField = (field: "rounds" | "rounds_off"): number => models.reduce((sum, model) => sum + model[field], 0);
  const [all, leeway] = [pluralize(sumField("rounds"), "round"), `${tolerance}% and ${pluralize(slack, "token")}`];
  const sections = [
    table(
      ["model", "rounds", "off", ...HEADINGS],
      models.map((row) => [row.model, row.rounds, row.rounds_off, ...toCells(row)]),
    ),
    !ok &&
      table(
        ["furthest off", "round", ...HEADINGS],
        furthest_off.map((row) => [row.run_id, row.round, ...toCells(row)]),
      ),
    ok
      ? `OK: the provider's counts are within ${leeway} of ours, in ${all}.`
      : `FAILED: the provider's counts are more than ${leeway} from ours, in ${sumField("rounds_off")} of ${all}.`,
  ];
  console.log(sections.filter(Boolean).join("\n\n"));
}
