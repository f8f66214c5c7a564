/** All that the report shows, from one pass over the ledger. */
import type { Entry, Head } from "../../store/entry.ts";
import type { Filter, LedgerReader } from "../../store/ledger-reader.ts";
import { createGroupReader, type GroupNames, type UsageGroup } from "../../usage/groups.ts";
import { ExportHead } from "../export-head.ts";
import { DearestRuns } from "./dearest-runs.ts";
import { addTallies, dearestFirst, EMPTY, type Tally, tallyEntry } from "./tally.ts";
import { type Step, Timeline, type Unit } from "./timeline.ts";

/** `name` is null for rounds that had no key. */
export type NamedTally = Tally & { readonly name: string | null };
export type GroupTally = Tally & { readonly names: GroupNames };
export type ReportRound = Tally & Pick<Entry, "sequence" | "round" | "choice" | "outcome" | "source" | "tool">;
export type ReportRun = Tally &
  Pick<Entry, "run_id" | "key" | "model" | "started_at"> & { readonly rounds: ReportRound[] };

export interface ReportScope {
  readonly made_at: string;
  readonly timezone: string;
  readonly filter: Filter;
  /** The groups of one further table. */
  readonly by?: readonly UsageGroup[];
  /** The head of the whole ledger, whatever the filter. The reader must be a snapshot that ends there. */
  readonly head: Head | null;
}

export interface ReportFigures extends ReportScope {
  /** The head of an export that has the same filter. */
  readonly export_head: string;
  readonly first_round_at: string | null;
  readonly last_round_at: string | null;
  readonly price_sources: readonly string[];
  readonly cache_rules: readonly string[];
  readonly total: Tally;
  readonly unit: Unit;
  readonly over_time: readonly Step[];
  readonly by_key: readonly NamedTally[];
  readonly by_model: readonly NamedTally[];
  readonly by_group: readonly GroupTally[] | undefined;
  readonly dearest_runs: readonly ReportRun[];
}

const ranked = <Row extends Tally>(rows: Row[]): Row[] => rows.sort((a, b) => dearestFirst(a.totals, b.totals));
const named = (tallies: Map<string | null, Tally>): NamedTally[] =>
  ranked([...tallies].map(([name, tally]) => ({ name, ...tally })));

export async function computeFigures(ledger: LedgerReader, scope: ReportScope): Promise<ReportFigures> {
  const timeline = await Timeline.of(ledger, scope.filter, scope.timezone);
  const dearest = new DearestRuns(ledger, scope.filter);
  const [keys, models] = [new Map<string | null, Tally>(), new Map<string | null, Tally>()];
  const [sources, rules] = [new Set<string>(), new Set<string>()];
  const readers = scope.by?.map((group) => createGroupReader(group, scope.timezone));
  const grouped = new Map<string, Tally>();
  const exportHead = new ExportHead();
  let first: string | null = null;
  let last: string | null = null;
  for await (const lines of ledger.lines(scope.filter)) {
    for (const entry of parseEntries(lines)) {
      exportHead.add(entry);
      const tally = tallyEntry(entry);
      timeline.add(entry.ended_at, tally);
      keys.set(entry.key, addTallies(keys.get(entry.key) ?? EMPTY, tally));
      models.set(entry.model, addTallies(models.get(entry.model) ?? EMPTY, tally));
      const id = readers && JSON.stringify(readers.map((read) => read(entry)));
      if (id !== undefined) grouped.set(id, addTallies(grouped.get(id) ?? EMPTY, tally));
      if (entry.kind === "adjustment") continue;
      dearest.add(entry.run_id, tally.totals);
      if (entry.price_source !== null) sources.add(entry.price_source);
      rules.add(entry.cache_rule);
      if (first === null || entry.ended_at < first) first = entry.ended_at;
      if (last === null || entry.ended_at > last) last = entry.ended_at;
    }
    await dearest.catchUp();
  }
  return {
    ...scope,
    export_head: exportHead.digest(),
    first_round_at: first,
    last_round_at: last,
    price_sources: [...sources].sort(),
    cache_rules: [...rules].sort(),
    total: [...models.values()].reduce(addTallies, EMPTY),
    unit: timeline.unit,
    over_time: timeline.steps(),
    by_key: named(keys),
    by_model: named(models),
    by_group: readers && ranked([...grouped].map(([id, tally]) => ({ names: JSON.parse(id), ...tally }))),
    dearest_runs: await readRuns(ledger, { ...scope, filter: { ...scope.filter, runIds: await dearest.runIds() } }),
  };
}

/** Parsed one at a time: a whole page of entries would outlive the young heap, and raise the peak of memory. */
function* parseEntries(lines: readonly string[]): Generator<Entry> {
  for (const line of lines) yield JSON.parse(line);
}

async function readRuns(ledger: LedgerReader, scope: ReportScope): Promise<ReportRun[]> {
  const runs = new Map<string, ReportRun>();
  for await (const lines of ledger.lines(scope.filter)) {
    for (const entry of parseEntries(lines)) {
      const { run_id, key, model, started_at, sequence, round, choice, outcome, source, tool } = entry;
      const run = runs.get(run_id) ?? { run_id, key, model, started_at, ...EMPTY, rounds: [] as ReportRound[] };
      const tally = tallyEntry(entry);
      run.rounds.push({ sequence, round, choice, outcome, source, tool, ...tally });
      runs.set(run_id, { ...run, ...addTallies(run, tally) });
    }
  }
  return ranked([...runs.values()]);
}
