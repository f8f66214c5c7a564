import type { Entry } from "../store/entry.ts";
import type { Filter } from "../store/ledger-reader.ts";
import { addInexact, classifyInexact, type FlaggedTotals, flaggedTotals, type LedgerAccess } from "./inexact.ts";
import { splitByTime } from "./period.ts";

export const GROUPS = ["day", "key", "model", "run"] as const;
export type TotalsGroup = (typeof GROUPS)[number];

/** `name` is null for rounds that had no key. */
export type NamedTotals = FlaggedTotals & { readonly name: string | null };

export const ZERO_TOTALS: FlaggedTotals = {
  runs: 0,
  rounds: 0,
  input_tokens: 0,
  cached_tokens: 0,
  output_tokens: 0,
  reasoning_tokens: 0,
  tool_calls: 0,
  cost_pico_usd: 0n,
  unpriced_rounds: 0,
  unpriced_tool_calls: 0,
};

export const addTotals = (a: FlaggedTotals, b: FlaggedTotals): FlaggedTotals => ({
  runs: a.runs + b.runs,
  rounds: a.rounds + b.rounds,
  input_tokens: a.input_tokens + b.input_tokens,
  cached_tokens: a.cached_tokens + b.cached_tokens,
  output_tokens: a.output_tokens + b.output_tokens,
  reasoning_tokens: a.reasoning_tokens + b.reasoning_tokens,
  tool_calls: a.tool_calls + b.tool_calls,
  cost_pico_usd: a.cost_pico_usd + b.cost_pico_usd,
  unpriced_rounds: a.unpriced_rounds + b.unpriced_rounds,
  unpriced_tool_calls: a.unpriced_tool_calls + b.unpriced_tool_calls,
  inexact: addInexact(a.inexact, b.inexact),
});

export const entryTotals = (entry: Entry): FlaggedTotals => ({
  runs: entry.round === 1 ? 1 : 0,
  rounds: 1,
  input_tokens: entry.input_tokens ?? 0,
  cached_tokens: entry.billed_cached_tokens ?? 0,
  output_tokens: entry.output_tokens ?? 0,
  reasoning_tokens: entry.reasoning_tokens ?? 0,
  tool_calls: entry.tool_calls,
  cost_pico_usd: BigInt(entry.cost_pico_usd ?? 0),
  unpriced_rounds: entry.cost_pico_usd === null ? 1 : 0,
  unpriced_tool_calls: entry.tool_rate_pico_usd === null ? entry.tool_calls : 0,
  inexact: entry.cached_tokens === null ? classifyInexact(entry.source, 1) : undefined,
});

/** Days and runs come oldest first, and only the latest `maxRuns` of the runs. */
export async function totalsBy(
  group: TotalsGroup,
  books: LedgerAccess,
  filter: Filter,
  { zone, maxRuns }: { readonly zone: string; readonly maxRuns: number },
): Promise<NamedTotals[]> {
  if (group === "day") return totalsByDay(books, filter, zone);
  if (group === "run") return totalsByRun(books, filter, maxRuns);
  const rows = await flaggedTotals(books, filter, [group]);
  return rows.map(({ [group]: name, ...totals }) => ({ name, ...totals }) as NamedTotals);
}

async function totalsByDay(books: LedgerAccess, filter: Filter, zone: string): Promise<NamedTotals[]> {
  const days: NamedTotals[] = [];
  for await (const day of splitByTime(books.ledger, filter, "day", zone))
    for (const totals of await flaggedTotals(books, day.filter, []))
      days.push({ name: day.start.toISODate(), ...totals });
  return days;
}

async function totalsByRun(books: LedgerAccess, filter: Filter, count: number): Promise<NamedTotals[]> {
  const runIds = (await books.ledger.latestRuns(filter, count)).reverse();
  const runs = new Map(
    (await flaggedTotals(books, { ...filter, runIds }, ["run_id"])).map(({ run_id, ...totals }) => [run_id, totals]),
  );
  return runIds.map((name) => ({ name, ...(runs.get(name) ?? ZERO_TOTALS) }));
}
