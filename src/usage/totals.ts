import type { Entry } from "../store/entry.ts";
import type { Filter, Totals } from "../store/ledger-reader.ts";
import { type GroupNames, isTimeGroup, periodName, type TimeGroup, toGrouping, type UsageGroup } from "./groups.ts";
import { addInexact, classifyInexact, type FlaggedTotals, flaggedTotals, type LedgerAccess } from "./inexact.ts";
import { splitByTime } from "./period.ts";

export type NamedTotals = FlaggedTotals & { readonly names: GroupNames };

export const ZERO_TOTALS: FlaggedTotals = {
  runs: 0,
  rounds: 0,
  input_tokens: 0,
  cached_tokens: 0,
  cache_write_tokens: 0,
  output_tokens: 0,
  reasoning_tokens: 0,
  tool_calls: 0,
  cost_pico_usd: 0n,
  unpriced_rounds: 0,
  unpriced_tool_calls: 0,
};

const addAdjustments = (a: Totals["adjustments"], b: Totals["adjustments"]): Totals["adjustments"] =>
  a && b ? { entries: a.entries + b.entries, pico_usd: a.pico_usd + b.pico_usd } : (a ?? b);

export const addTotals = (a: FlaggedTotals, b: FlaggedTotals): FlaggedTotals => ({
  runs: a.runs + b.runs,
  rounds: a.rounds + b.rounds,
  input_tokens: a.input_tokens + b.input_tokens,
  cached_tokens: a.cached_tokens + b.cached_tokens,
  cache_write_tokens: a.cache_write_tokens + b.cache_write_tokens,
  output_tokens: a.output_tokens + b.output_tokens,
  reasoning_tokens: a.reasoning_tokens + b.reasoning_tokens,
  tool_calls: a.tool_calls + b.tool_calls,
  cost_pico_usd: a.cost_pico_usd + b.cost_pico_usd,
  unpriced_rounds: a.unpriced_rounds + b.unpriced_rounds,
  unpriced_tool_calls: a.unpriced_tool_calls + b.unpriced_tool_calls,
  adjustments: addAdjustments(a.adjustments, b.adjustments),
  inexact: addInexact(a.inexact, b.inexact),
});

const roundTotals = (entry: Entry): FlaggedTotals => ({
  runs: entry.round === 1 ? 1 : 0,
  rounds: 1,
  input_tokens: entry.input_tokens ?? 0,
  cached_tokens: entry.billed_cached_tokens ?? 0,
  cache_write_tokens: entry.cache_write_tokens ?? 0,
  output_tokens: entry.output_tokens ?? 0,
  reasoning_tokens: entry.reasoning_tokens ?? 0,
  tool_calls: entry.tool_calls,
  cost_pico_usd: BigInt(entry.cost_pico_usd ?? 0),
  unpriced_rounds: entry.cost_pico_usd === null ? 1 : 0,
  unpriced_tool_calls: entry.tool_rate_pico_usd === null ? entry.tool_calls : 0,
  adjustments: undefined,
  inexact: entry.cached_tokens === null ? classifyInexact(entry.source, 1) : undefined,
});

export function entryTotals(entry: Entry): FlaggedTotals {
  if (entry.kind !== "adjustment") return roundTotals(entry);
  const pico_usd = BigInt(entry.cost_pico_usd ?? 0);
  return { ...ZERO_TOTALS, cost_pico_usd: pico_usd, adjustments: { entries: 1, pico_usd } };
}

export const countEntries = ({ rounds, adjustments }: Totals): number => rounds + (adjustments?.entries ?? 0);

/** Null, rather than zero, if no entry has a price. */
export const knownCost = (totals: Totals): bigint | null =>
  totals.rounds > 0 && totals.unpriced_rounds === countEntries(totals) ? null : totals.cost_pico_usd;

/** Money is text in JSON, since a number there would lose digits. */
export const totalsJson = ({ adjustments, ...totals }: Totals): object => ({
  ...totals,
  cost_pico_usd: knownCost({ ...totals, adjustments })?.toString() ?? null,
  adjustments: adjustments && { ...adjustments, pico_usd: String(adjustments.pico_usd) },
});

export interface TotalsOptions {
  readonly zone: string;
  /** With the group `run`, only this many of the latest are listed. */
  readonly maxRuns?: number;
  /** Has each query read no more than this much time. */
  readonly step?: "day";
}

/** The rows are sorted by their groups, in the order given. Runs come oldest first. */
export async function totalsBy(
  groups: readonly UsageGroup[],
  books: LedgerAccess,
  given: Filter,
  { zone, maxRuns = 1000, step }: TotalsOptions,
): Promise<NamedTotals[]> {
  const runIds = groups.includes("run") ? (await books.ledger.latestRuns(given, maxRuns)).reverse() : given.runIds;
  const filter = { ...given, runIds };
  const by = groups.flatMap((group) => (isTimeGroup(group) ? [] : toGrouping(group)));
  const unit: TimeGroup | undefined = step ?? (["day", "month"] as const).find((each) => groups.includes(each));
  const rows = new Map<string, NamedTotals>();
  for await (const span of unit === undefined ? [{ filter }] : splitByTime(books.ledger, filter, unit, zone)) {
    const periods = groups.map((group) => isTimeGroup(group) && periodName(span.filter.since ?? "", group, zone));
    for (const row of await flaggedTotals(books, span.filter, by)) {
      const names = groups.map(
        (group, index) => (isTimeGroup(group) ? periods[index] : row[toGrouping(group)]) || null,
      );
      const id = JSON.stringify(names);
      rows.set(id, { names, ...addTotals(rows.get(id) ?? ZERO_TOTALS, row) });
    }
  }
  return sortRows([...rows.values()], groups, new Map(runIds?.map((id, place) => [id, place])));
}

function sortRows(rows: NamedTotals[], groups: readonly UsageGroup[], runPlaces: Map<string, number>): NamedTotals[] {
  const rank = ({ names }: NamedTotals, index: number): string | number =>
    groups[index] === "run" ? (runPlaces.get(names[index] ?? "") ?? 0) : (names[index] ?? "");
  return rows.sort((a, b) => {
    const index = a.names.findIndex((name, at) => name !== b.names[at]);
    return index < 0 ? 0 : rank(a, index) < rank(b, index) ? -1 : 1;
  });
}
