/** Groups a file's rows with the rounds that they describe. */

import { modelKey } from "../../model-names.ts";
import type { Filter } from "../../store/ledger-reader.ts";
import { badFile } from "./columns.ts";
import { hasUsage } from "./figures.ts";
import { pair } from "./pair.ts";
import { endsIn, type LedgerRound, type LedgerRun, lastRound, type Runs } from "./runs.ts";
import type { Row, UsageFile } from "./statement.ts";
import { ALWAYS, cover, type Interval, overlaps, spanReader, toIso } from "./times.ts";

/** Rows and rounds that should add up to the same. One side may be empty. */
export interface RowGroup extends Interval {
  /** The run's id, or else the file's id for the row. Undefined for a period's totals. */
  readonly id: string | undefined;
  readonly model: string | undefined;
  readonly rows: readonly Row[];
  readonly rounds: readonly LedgerRound[];
}

type MutableGroup = RowGroup & { readonly rows: Row[]; readonly rounds: LedgerRound[] };

export interface Grouped {
  readonly groups: readonly RowGroup[];
  readonly period: Interval;
  readonly rowsPairedByCounts: number;
}

export interface ReconcileScope {
  readonly filter: Filter;
  readonly zone: string;
  /** How far a row's time may be from its run's, where no id ties them. */
  readonly windowMs: number;
}

/** The bounds from --since and --until, each defaulting to the file's. */
function bounded({ since, until }: Filter, file: Interval): Interval {
  const { startMs, endMs } = file.startMs < file.endMs ? file : ALWAYS;
  return {
    startMs: since === undefined ? startMs : Date.parse(since),
    endMs: until === undefined ? endMs : Date.parse(until),
  };
}

const isWanted = (filter: Filter, row: Row): boolean =>
  overlaps(bounded(filter, ALWAYS), row) &&
  (row.model === undefined || (filter.models?.map(modelKey).includes(modelKey(row.model)) ?? true));

const idPrefix = (id: string): string => /^[a-z]*[_-]?/i.exec(id)?.[0] ?? "";

/** Whole days, so that what is missing before the first row or after the last is still found. */
function coverDays(rows: readonly Row[], runByRow: ReadonlyMap<Row, LedgerRun>, zone: string): Interval {
  const times = rows.flatMap((row): Interval[] => {
    const run = runByRow.get(row);
    if (Number.isFinite(row.startMs)) return [row];
    return run === undefined ? [] : [{ startMs: lastRound(run).endMs, endMs: lastRound(run).endMs + 1 }];
  });
  const [file, daySpan] = [cover(times), spanReader("day")];
  return times.length === 0 ? ALWAYS : cover([daySpan(file.startMs, zone), daySpan(file.endMs - 1, zone)]);
}

/** Some servers give every reply the same id. An id that several rounds have identifies none of them. */
function indexByUpstreamId(runs: readonly LedgerRun[]): Map<string, LedgerRound> {
  const rounds = new Map<string, LedgerRound>();
  const repeated = new Set<string>();
  for (const round of runs.flatMap((run) => run.rounds)) {
    if (round.upstreamId === null) continue;
    if (rounds.has(round.upstreamId)) repeated.add(round.upstreamId);
    rounds.set(round.upstreamId, round);
  }
  for (const id of repeated) rounds.delete(id);
  return rounds;
}

/** A group for each run, and for each row that has none. */
export async function byRequest(
  statement: UsageFile,
  runs: Runs,
  { filter, zone, windowMs }: ReconcileScope,
): Promise<Grouped> {
  await runs.load(statement.rows.flatMap(({ id }) => id ?? []));
  const runByRow = new Map<Row, LedgerRun>();
  for (const row of statement.rows) {
    const run = runs.byId.get(row.id ?? "");
    if (run !== undefined) runByRow.set(row, run);
  }
  const named = new Set(runByRow.values());
  // An unknown id with the same prefix as our ids is a run that the ledger lacks, so it is not paired by counts.
  const ourPrefixes = new Set([...named].map(({ id }) => idPrefix(id)));
  const findPeriod = (): Interval => bounded(filter, coverDays(statement.rows, runByRow, zone));
  const widen = ({ startMs, endMs }: Interval): Interval => ({ startMs: startMs - windowMs, endMs: endMs + windowMs });

  const foreign = statement.rows.filter((row) => row.id !== undefined && !runByRow.has(row));
  const candidates = foreign.length === 0 ? [] : await runs.during(widen(findPeriod()), "all");
  const byUpstreamId = indexByUpstreamId(candidates.filter((run) => !named.has(run)));
  const identified = new Set<LedgerRound>();
  for (const row of foreign) {
    const round = byUpstreamId.get(row.id as string);
    if (round === undefined) continue;
    runByRow.set(row, round.run);
    identified.add(round);
  }

  const period = findPeriod();
  const near = await runs.during(widen(period));
  const unmatched = statement.rows.filter(
    (row) =>
      !runByRow.has(row) && isWanted(filter, row) && (row.id === undefined || !ourPrefixes.has(idPrefix(row.id))),
  );
  // In a file of the provider's ids, a round whose id is not there is missing, whatever row has its counts.
  const isAllIdentified = identified.size > 0 && unmatched.every(({ id }) => id !== undefined);
  const paired = pair(
    unmatched,
    near.filter((run) => !named.has(run)),
    statement.measures,
    windowMs,
    isAllIdentified ? byUpstreamId.values() : identified,
  );

  const groups = new Map<LedgerRun | Row, RowGroup & { rows: Row[] }>();
  // A file with a row for each round may begin or end in the middle of a run.
  const isByRound = statement.columns.has("round") || identified.size > 0;
  const enter = (run: LedgerRun, row?: Row): void => {
    const rounds = isByRound
      ? run.rounds.filter((round) => endsIn(period, round) || identified.has(round))
      : run.rounds;
    const group = groups.get(run) ?? {
      id: run.id,
      model: run.model,
      startMs: run.startMs,
      endMs: lastRound(run).endMs,
      rows: [],
      rounds,
    };
    groups.set(run, group);
    // Most groups have one row, and `push` would allocate room for sixteen more.
    if (row !== undefined && group.rows.length === 0) group.rows = [row];
    else if (row !== undefined) group.rows.push(row);
  };
  const asked = bounded(filter, ALWAYS);
  for (const row of statement.rows) {
    const run = runByRow.get(row) ?? paired.get(row);
    if (run === undefined) {
      const { id, model, startMs, endMs } = row;
      if (isWanted(filter, row) && (filter.runIds?.includes(id ?? "") ?? true))
        groups.set(row, { id, model, startMs, endMs, rows: [row], rounds: [] });
    } else if (
      run.isSelected &&
      (isByRound ? overlaps(asked, row) : paired.has(row) || run.rounds.some((round) => endsIn(asked, round)))
    )
      enter(run, row);
  }
  for (const run of near) if (run.rounds.some((round) => endsIn(period, round))) enter(run);
  return { groups: [...groups.values()], period, rowsPairedByCounts: paired.size };
}

/** A group for each of the file's periods, and each model if it names any. A round counts where it ended. */
export async function byPeriod(statement: UsageFile, runs: Runs, { filter, zone }: ReconcileScope): Promise<Grouped> {
  const rows = statement.rows.filter((row) => isWanted(filter, row)).sort((a, b) => a.startMs - b.startMs || 0);
  const period = bounded(filter, cover(statement.rows));
  const spans: Row[] = [];
  for (const row of rows) {
    const before = spans.at(-1);
    if (before?.startMs === row.startMs && before.endMs === row.endMs) continue;
    if (before !== undefined && overlaps(before, row))
      throw badFile(
        `The periods on ${before.place} and ${row.place} overlap.`,
        "Remove one, or say what a row covers with --per.",
      );
    if (Number.isFinite(row.startMs) && (row.startMs < period.startMs || row.endMs > period.endMs))
      throw badFile(
        `The total on ${row.place} is for ${toIso(row.startMs)} to ${toIso(row.endMs)}, and only part of that is selected.`,
        "Move --since or --until to its edge, or change --timezone.",
      );
    spans.push(row);
  }

  const isByModel = rows.some(({ model }) => model !== undefined);
  const groups = new Map<string, MutableGroup>();
  const findGroup = ({ startMs, endMs }: Interval, name: string | undefined): MutableGroup => {
    const model = isByModel ? name : undefined;
    const key = `${startMs} ${modelKey(model ?? "")}`;
    const group = groups.get(key) ?? { id: undefined, model, startMs, endMs, rows: [], rounds: [] };
    groups.set(key, group);
    return group;
  };
  // A row of blanks, as OpenAI writes for a quiet day, only says what the file covers.
  for (const row of rows) if (hasUsage(row)) findGroup(row, row.model).rows.push(row);

  const rounds = (await runs.during(period)).flatMap((run) => run.rounds).filter((round) => endsIn(period, round));
  const gapSpan = spanReader(statement.per === "hour" || statement.per === "month" ? statement.per : "day");
  let next = 0;
  for (const round of rounds.sort((a, b) => a.endMs - b.endMs)) {
    while ((spans[next]?.endMs ?? ALWAYS.endMs) <= round.endMs) next += 1;
    const span = spans[next];
    if (span !== undefined && endsIn(span, round)) findGroup(span, round.model).rounds.push(round);
    else {
      const gap = gapSpan(round.endMs, zone);
      const startMs = Math.max(gap.startMs, spans[next - 1]?.endMs ?? period.startMs);
      const endMs = Math.min(gap.endMs, span?.startMs ?? period.endMs);
      findGroup({ startMs, endMs }, round.model).rounds.push(round);
    }
  }
  return { groups: [...groups.values()], period, rowsPairedByCounts: 0 };
}
