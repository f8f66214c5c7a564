import { type Cause, findCauses, sumRounds } from "./causes.ts";
import { agrees, type Figures, type FileFigures, hasUsage, type Measure, NONE, sumRows } from "./figures.ts";
import { byPeriod, byRequest, type ReconcileScope, type RowGroup } from "./groups.ts";
import { isGeneration, type Runs } from "./runs.ts";
import type { UsageFile } from "./statement.ts";
import type { Interval } from "./times.ts";

export interface Difference extends Pick<RowGroup, "id" | "model" | "startMs" | "endMs"> {
  readonly kind: "differs" | "only_in_file" | "only_in_ledger";
  readonly places: readonly string[];
  readonly file: Figures;
  readonly ledger: Figures;
  readonly differing: readonly Measure[];
  readonly causes: readonly Cause[];
}

export interface Reconciliation {
  readonly period: Interval;
  /** In order of time. */
  readonly differences: readonly Difference[];
  /** How many runs or totals agree. */
  readonly agreeing: number;
  readonly file: FileFigures;
  readonly ledger: Figures;
  readonly rowsPairedByCounts: number;
  /** How many of the file's rows the filter flags exclude. */
  readonly rowsLeftOut: number;
  /** The selected rounds that are outside the file's period. */
  readonly roundsLeftOut: number;
  readonly adjustmentsLeftOut: number;
}

function compareGroup(group: RowGroup, measures: readonly Measure[]): Difference | undefined {
  const { id, model, startMs, endMs, rows, rounds } = group;
  const [file, ledger] = [sumRows(rows), sumRounds(rounds)];
  const differing = measures.filter((measure) => !agrees(file, ledger, measure));
  const kind = rounds.length === 0 ? "only_in_file" : rows.length === 0 ? "only_in_ledger" : "differs";
  if (kind === "differs" && differing.length === 0) return undefined;
  const causes = (): Cause[] => {
    if (kind === "only_in_file") return [];
    if (kind === "only_in_ledger") return explainAbsence(group);
    const isRepeated = rows.length > 1 && rows.every((row) => measures.every((each) => agrees(row, ledger, each)));
    if (isRepeated) return ["listed_twice"];
    const isUnreported = (measure: Measure): boolean => rounds.some(({ unreported }) => unreported.includes(measure));
    const isExcused = differing.some((measure) => measure !== "cost") && differing.every(isUnreported);
    const found = findCauses(file, rounds, measures);
    return found.length === 0 && isExcused ? ["not_reported"] : found;
  };
  const places = rows.map(({ place }) => place);
  return { kind, id, model, startMs, endMs, places, file, ledger, differing, causes: causes() };
}

/** Only a cancellation or a failure can explain why runs that generated have no row at all. */
const explainAbsence = ({ rounds }: RowGroup): Cause[] =>
  rounds.some(isGeneration)
    ? findCauses(NONE, rounds, ["requests", "input", "output"]).filter((cause) => cause.endsWith("_missing"))
    : ["tool_fees"];

/** A file needs no row for an approved tool call (round 0), unless that call has a cost to compare. */
const isOnlyApproved = ({ rows, rounds }: RowGroup, measures: readonly Measure[]): boolean =>
  rows.length === 0 && rounds.every((round) => !isGeneration(round) && !(round.cost && measures.includes("cost")));

export async function reconcile(statement: UsageFile, runs: Runs, scope: ReconcileScope): Promise<Reconciliation> {
  const groupRows = statement.per === "request" ? byRequest : byPeriod;
  const { groups, period, rowsPairedByCounts } = await groupRows(statement, runs, scope);
  const measures = statement.measures;
  const compared = groups.filter((group) => !isOnlyApproved(group, measures));
  const differences = compared.flatMap((group) => compareGroup(group, measures) ?? []);
  const [rows, rounds] = [groups.flatMap((group) => group.rows), groups.flatMap((group) => group.rounds)];
  const selected = await runs.countSelected();
  const used = statement.per === "request" ? statement.rows : statement.rows.filter(hasUsage);
  return {
    period,
    differences: differences.sort((a, b) => a.startMs - b.startMs || 0),
    agreeing: compared.length - differences.length,
    file: sumRows(rows),
    ledger: sumRounds(rounds),
    rowsPairedByCounts,
    rowsLeftOut: used.length - rows.length,
    roundsLeftOut: Math.max(0, selected.rounds - rounds.length),
    adjustmentsLeftOut: selected.adjustments,
  };
}
