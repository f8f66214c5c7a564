/** The ledger's side: whole runs, with no more of each round than a comparison needs. */
import type { Entry } from "../../store/entry.ts";
import { entryMatches, type Filter, type LedgerReader } from "../../store/ledger-reader.ts";
import { bucketRate } from "../../usage/cost.ts";
import { billedCachedTokens } from "../../usage/counts.ts";
import type { Measure } from "./figures.ts";
import { type Interval, toIso } from "./times.ts";

const RUNS_PER_QUERY: number = 1000;
/** ISO 8601 times after the year 9999 do not sort correctly as text. */
const LAST_MS: number = Date.parse("9999-12-31T23:59:59.999Z");
const RATED = ["input", "cached", "reasoning", "tool"] as const;
type Rates = Readonly<Record<(typeof RATED)[number], bigint>>;

export interface LedgerRound {
  readonly run: LedgerRun;
  readonly number: number;
  /** A provider may answer one round of a run with another model. */
  readonly model: string;
  readonly upstreamId: string | null;
  readonly endMs: number;
  readonly outcome: Entry["outcome"];
  readonly input: number;
  readonly cached: number;
  /** What the other cache rule would have billed as cached. */
  readonly otherCached: number;
  readonly output: number;
  readonly reasoning: number;
  /** 1 if its cost includes a fee for a call of a built-in tool. */
  readonly paidCalls: number;
  readonly cost: bigint | null;
  readonly rates: Rates;
  /** What the provider did not report at the time. The figures above are then zeros, or our own count. */
  readonly unreported: readonly Measure[];
}

export interface LedgerRun {
  readonly id: string;
  readonly model: string;
  readonly startMs: number;
  rounds: readonly LedgerRound[];
  /** Whether the run matches the filter's keys, models and run ids. */
  readonly isSelected: boolean;
}

const UNREPORTED = {
  all: ["input", "cached", "output", "reasoning", "total", "cost"],
  parts: [[], ["cached", "cost"], ["reasoning", "cost"], ["cached", "reasoning", "cost"]],
} as const;

/** Rounds share these lists, since all of them are held in memory. */
function unreportedIn({ source, cached_tokens, reasoning_tokens }: Entry): readonly Measure[] {
  if (source === "retokenized" || source === "unknown") return UNREPORTED.all;
  return UNREPORTED.parts[Number(cached_tokens === null) + 2 * Number(reasoning_tokens === null)] ?? [];
}

/** Round 0 only executes an approved tool call, so no provider sees it. */
export const isGeneration = (round: LedgerRound): boolean => round.number > 0;

export const lastRound = (run: LedgerRun): LedgerRound => run.rounds.at(-1) as LedgerRound;
export const endsIn = ({ startMs, endMs }: Interval, round: LedgerRound): boolean =>
  startMs <= round.endMs && round.endMs < endMs;

/** What the flags select, whatever period the file covers. */
export interface SelectedEntries {
  readonly rounds: number;
  /** No provider knows of a credit or a correction, so they are compared with nothing. */
  readonly adjustments: number;
}

/** Runs are read from the database as they are needed. An export is read whole, beforehand. */
export class Runs {
  readonly byId: Map<string, LedgerRun> = new Map();
  readonly #ledger: LedgerReader | undefined;
  readonly #filter: Filter;
  readonly #timelessFilter: Filter;
  readonly #rates: Map<string, Rates> = new Map();
  readonly #inExport: Record<keyof SelectedEntries, number> = { rounds: 0, adjustments: 0 };

  constructor(ledger: LedgerReader | undefined, filter: Filter) {
    this.#ledger = ledger;
    this.#filter = filter;
    this.#timelessFilter = { ...filter, since: undefined, until: undefined };
  }

  static async fromExport(entries: AsyncIterable<Entry>, filter: Filter): Promise<Runs> {
    const runs = new Runs(undefined, filter);
    for await (const entry of entries) {
      runs.#add(entry);
      if (entryMatches(filter, entry)) runs.#inExport[entry.kind === "adjustment" ? "adjustments" : "rounds"] += 1;
    }
    // A spreadsheet may have sorted the export.
    for (const run of runs.byId.values()) run.rounds = run.rounds.toSorted((a, b) => a.number - b.number);
    return runs;
  }

  async countSelected(): Promise<SelectedEntries> {
    if (this.#ledger === undefined) return this.#inExport;
    const [totals] = await this.#ledger.totals(this.#filter, []);
    return { rounds: totals?.rounds ?? 0, adjustments: totals?.adjustments?.entries ?? 0 };
  }

  /** Ignores the filter, so that a run which it excludes is not reported as missing. */
  async load(ids: Iterable<string>): Promise<void> {
    if (this.#ledger === undefined) return;
    const wanted = [...new Set(ids)].filter((id) => !this.byId.has(id));
    for (let at = 0; at < wanted.length; at += RUNS_PER_QUERY)
      for await (const page of this.#ledger.entries({ runIds: wanted.slice(at, at + RUNS_PER_QUERY) }))
        for (const entry of page) this.#add(entry);
  }

  /** The runs that have a round in that time. */
  async during(interval: Interval, which: "selected" | "all" = "selected"): Promise<LedgerRun[]> {
    if (this.#ledger === undefined)
      return [...this.byId.values()].filter(
        (run) => (which === "all" || run.isSelected) && run.rounds.some((round) => endsIn(interval, round)),
      );
    const times = { since: toIso(interval.startMs), until: toIso(Math.min(interval.endMs, LAST_MS)) };
    const filter = { ...(which === "selected" && this.#timelessFilter), ...times };
    const ids = (await this.#ledger.latestRuns(filter, Number.MAX_SAFE_INTEGER)).reverse();
    await this.load(ids);
    return ids.flatMap((id) => this.byId.get(id) ?? []);
  }

  #add(entry: Entry): void {
    if (entry.kind === "adjustment") return;
    const { run_id: id, model } = entry;
    const run = this.byId.get(id) ?? {
      id,
      model,
      startMs: Date.parse(entry.started_at),
      rounds: [],
      isSelected: entryMatches(this.#timelessFilter, entry),
    };
    this.byId.set(id, run);
    const otherRule = entry.cache_rule === "first-round" ? "all-rounds" : "first-round";
    // `push` would make room for sixteen more rounds in every run.
    run.rounds = run.rounds.concat({
      run,
      number: entry.round,
      // The run's copy of the name is shared, to save memory.
      model: model === run.model ? run.model : model,
      upstreamId: entry.upstream_id ?? null,
      endMs: Date.parse(entry.ended_at),
      outcome: entry.outcome,
      input: entry.input_tokens ?? 0,
      cached: entry.billed_cached_tokens ?? 0,
      otherCached: billedCachedTokens(entry.cached_tokens, entry.round === 1, otherRule),
      output: entry.output_tokens ?? 0,
      reasoning: entry.reasoning_tokens ?? 0,
      paidCalls: entry.cost_pico_usd !== null && bucketRate(entry, "tool") ? entry.tool_calls : 0,
      cost: entry.cost_pico_usd === null ? null : BigInt(entry.cost_pico_usd),
      rates: this.#internRates(entry),
      unreported: unreportedIn(entry),
    });
  }

  /** Rounds at one price share one object. */
  #internRates(entry: Entry): Rates {
    const key = `${entry.input_rate_pico_usd} ${entry.cached_rate_pico_usd} ${entry.reasoning_rate_pico_usd} ${entry.tool_rate_pico_usd}`;
    if (!this.#rates.has(key))
      this.#rates.set(
        key,
        Object.fromEntries(RATED.map((bucket) => [bucket, bucketRate(entry, bucket) ?? 0n])) as Rates,
      );
    return this.#rates.get(key) as Rates;
  }
}
