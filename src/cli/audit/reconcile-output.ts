import { DateTime } from "luxon";
import { CAUSES } from "../../audit/reconcile/causes.ts";
import type { Figures, Measure } from "../../audit/reconcile/figures.ts";
import type { Difference, Reconciliation } from "../../audit/reconcile/reconcile.ts";
import type { UsageFile } from "../../audit/reconcile/statement.ts";
import { type Interval, toIso } from "../../audit/reconcile/times.ts";
import { pluralize } from "../../usage/count-text.ts";
import { usdText } from "../../usage/money.ts";
import { showControls } from "../output.ts";
import { table } from "../table.ts";

const KINDS = { differs: "differs", only_in_file: "only in the file", only_in_ledger: "only in the ledger" } as const;
const LINES_PER_WRITE: number = 1000;
const PLACES_SHOWN: number = 5;

const jsonField = (measure: Measure): string =>
  measure === "cost" ? "cost_pico_usd" : measure === "requests" ? measure : `${measure}_tokens`;

/** Null, rather than zero, if nothing has a price. */
const costOrNull = ({ cost, unpriced }: Figures): bigint | null => (unpriced > 0 && cost === 0n ? null : cost);

export function reconciliationJson(statement: UsageFile, result: Reconciliation): object {
  const figures = (side: Figures): object =>
    Object.fromEntries(
      statement.measures.map((each) => [jsonField(each), each === "cost" ? costOrNull(side) : side[each]]),
    );
  const times = ({ startMs, endMs }: Interval): object => ({
    start: toIso(startMs) ?? null,
    end: toIso(endMs) ?? null,
  });
  return {
    ok: result.differences.length === 0,
    per: statement.per,
    period: times(result.period),
    columns: Object.fromEntries([...statement.columns].map(([field, names]) => [field, [...names]])),
    agreeing: result.agreeing,
    differences: result.differences.map((each) => ({
      kind: each.kind,
      id: each.id ?? null,
      model: each.model ?? null,
      ...times(each),
      places: each.places,
      file: each.kind === "only_in_ledger" ? null : figures(each.file),
      ledger: each.kind === "only_in_file" ? null : figures(each.ledger),
      fields: each.differing.map(jsonField),
      causes: each.causes,
    })),
    total: { file: figures(result.file), ledger: figures(result.ledger), rounding_pico_usd: result.file.slackPicoUsd },
    rows_paired_by_counts: result.rowsPairedByCounts,
    rows_left_out: result.rowsLeftOut,
    rounds_left_out: result.roundsLeftOut,
    adjustments_left_out: result.adjustmentsLeftOut,
    skipped: statement.skipped,
    has_more: statement.isCutShort,
  };
}

/** Text from the file must not be able to start a line of the report. */
const oneLine = (text: string): string => showControls(text.replace(/\s+/g, " "));
const placesText = (places: readonly string[]): string =>
  places.slice(0, PLACES_SHOWN).join(", ") +
  (places.length > PLACES_SHOWN ? ` and ${places.length - PLACES_SHOWN} more` : "");

function valueText(side: Figures, measure: Measure): string {
  if (measure !== "cost") return String(side[measure]);
  return usdText(costOrNull(side)) + (side.unpriced > 0 && side.cost !== 0n ? " + unpriced" : "");
}

function gapText(file: Figures, ledger: Figures, measure: Measure): string {
  if (measure === "cost" && ledger.unpriced > 0) return "-";
  const gap = BigInt(file[measure]) - BigInt(ledger[measure]);
  return (gap > 0n ? "+" : "") + (measure === "cost" ? usdText(gap) : gap);
}

const timeText = (ms: number, zone: string): string =>
  DateTime.fromMillis(ms, { zone }).toISO({ includeOffset: false, precision: "second" })?.replace("T", " ") ?? "";

function periodText({ startMs, endMs }: Interval, zone: string): string {
  const [start, end] = [startMs, endMs].map((ms) => (Number.isFinite(ms) ? timeText(ms, zone) : undefined));
  if (start === undefined || end === undefined) return start ? `from ${start}` : end ? `before ${end}` : "all time";
  if (![start, end].every((time) => time.endsWith("00:00:00"))) return `${start} to ${end}`;
  return [...new Set([start.slice(0, 10), timeText(endMs - 1, zone).slice(0, 10)])].join(" to ");
}

const causeText = ({ kind, causes }: Difference): string =>
  causes.map((cause) => CAUSES[cause]).join(", ") || (kind === "differs" ? "no usual cause" : KINDS[kind]);

function differenceText(difference: Difference, { per, measures }: UsageFile, zone: string): string {
  const { kind, id, model, startMs, places, file, ledger, differing, causes } = difference;
  const when = per !== "request" ? periodText(difference, zone) : Number.isFinite(startMs) && timeText(startMs, zone);
  const subject = [when, id ?? model, places.length > 0 && `(${placesText(places)})`].filter(Boolean).join(" ");
  const shown = measures.length > 0 ? measures : (["input", "output", "cost"] as const);
  const figures =
    kind === "differs"
      ? differing
          .map((each) => `  ${each}: file ${valueText(file, each)}, ledger ${valueText(ledger, each)}\n`)
          .join("")
      : `  ${shown.map((each) => `${each} ${valueText(kind === "only_in_file" ? file : ledger, each)}`).join(", ")}\n`;
  return `${oneLine(subject)} ${kind === "differs" ? "" : "is "}${KINDS[kind]}${causes.length > 0 ? `: ${causeText(difference)}` : ""}\n${figures}`;
}

function summaryText(statement: UsageFile, result: Reconciliation, zone: string): string {
  const { per, measures, columns, skipped } = statement;
  const { differences, file, ledger, agreeing, rowsPairedByCounts, rowsLeftOut, roundsLeftOut } = result;
  const byCause = new Map<string, number>();
  for (const cause of differences.map(causeText)) byCause.set(cause, (byCause.get(cause) ?? 0) + 1);
  const lacking = (["input", "cached", "output", "reasoning", "cost"] as const).filter(
    (each) => !measures.includes(each),
  );
  const notes = [
    `Period: ${periodText(result.period, zone)} (${zone}). The file has a row per ${columns.has("round") ? "round" : per}.`,
    oneLine(`Columns: ${[...columns].map(([field, names]) => `${field}=${[...names].join("|")}`).join(", ")}`),
    lacking.length > 0 && `Not compared, as no column was found: ${lacking.join(", ")}. --columns can name one.`,
    columns.has("uncached") &&
      !columns.has("input") &&
      "The file's input leaves out cached tokens, so they were added to it.",
    file.slackPicoUsd > 0n && `The file's rounding allows for up to ${usdText(file.slackPicoUsd)} in all.`,
    rowsPairedByCounts > 0 &&
      `Paired by counts and time, for want of known ids: ${pluralize(rowsPairedByCounts, "row")}.`,
    skipped.length > 0 && `Skipped as totals or remarks: ${placesText(skipped)}.`,
    rowsLeftOut > 0 && `Left out by the flags: ${pluralize(rowsLeftOut, "row")}.`,
    roundsLeftOut > 0 &&
      `Outside the period: ${pluralize(roundsLeftOut, "round")} of the ledger. --since and --until can widen it.`,
    result.adjustmentsLeftOut > 0 &&
      `Not compared, as they are no usage: ${pluralize(result.adjustmentsLeftOut, "adjustment")} of the ledger.`,
    statement.isCutShort && "The file's last page says that there are more pages.",
  ];
  const agree = `${pluralize(agreeing, per === "request" ? "run" : "total")} ${agreeing === 1 ? "agrees" : "agree"}`;
  const totals = measures.map((each) => [
    each,
    valueText(file, each),
    valueText(ledger, each),
    gapText(file, ledger, each),
  ]);
  return [
    notes.filter(Boolean).join("\n"),
    measures.length > 0 && table(["", "file", "ledger", "difference"], totals),
    byCause.size > 0 &&
      table(
        ["cause", "differences"],
        [...byCause].sort(([, a], [, b]) => b - a),
      ),
    differences.length === 0 ? `OK: ${agree}.` : `FAILED: ${pluralize(differences.length, "difference")}; ${agree}.`,
  ]
    .filter(Boolean)
    .join("\n\n");
}

/** The summary comes last, where it is still on the screen after a long list. */
export function* reconciliationText(statement: UsageFile, result: Reconciliation, zone: string): Generator<string> {
  const { differences } = result;
  for (let at = 0; at < differences.length; at += LINES_PER_WRITE)
    yield differences
      .slice(at, at + LINES_PER_WRITE)
      .map((each) => differenceText(each, statement, zone))
      .join("");
  yield `${differences.length > 0 ? "\n" : ""}${summaryText(statement, result, zone)}\n`;
}
