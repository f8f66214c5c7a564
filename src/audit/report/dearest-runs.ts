import type { Filter, LedgerReader, Totals } from "../../store/ledger-reader.ts";
import { addTotals } from "../../usage/totals.ts";
import { dearestFirst } from "./tally.ts";

const LISTED_RUNS: number = 10;
const OPEN_RUNS: number = 256;
const RUNS_PER_QUERY: number = 1000;

/**
 * Finds the most expensive runs in constant memory. Only a few runs are summed at a time. The database sums any run
 * that continues after it was flushed, or that began before the period.
 */
export class DearestRuns {
  readonly #ledger: LedgerReader;
  readonly #filter: Filter;
  readonly #open: Map<string, Totals> = new Map();
  readonly #split: Set<string> = new Set();
  #leaders: [runId: string, totals: Totals][] = [];

  constructor(ledger: LedgerReader, filter: Filter) {
    this.#ledger = ledger;
    this.#filter = filter;
  }

  add(runId: string, round: Totals): void {
    const before = this.#open.get(runId);
    if (before === undefined && round.runs === 0) this.#split.add(runId);
    else this.#open.set(runId, before === undefined ? round : addTotals(before, round));
    if (this.#open.size >= OPEN_RUNS) this.#rankOpen();
  }

  /** Call regularly, so that few runs are waiting for the database to sum them. */
  async catchUp(): Promise<void> {
    if (this.#split.size >= RUNS_PER_QUERY) await this.#rankSplit();
  }

  async runIds(): Promise<string[]> {
    this.#rankOpen();
    await this.#rankSplit();
    return this.#leaders.map(([runId]) => runId);
  }

  #rankOpen(): void {
    for (const [runId, totals] of this.#open) this.#rank(runId, totals);
    this.#open.clear();
  }

  async #rankSplit(): Promise<void> {
    const runIds = [...this.#split];
    this.#split.clear();
    for (const run of await this.#ledger.totals({ ...this.#filter, runIds }, ["run_id"])) this.#rank(run.run_id, run);
  }

  /** Of two sums of one run, the larger includes the other. The database's may come first, as after a round 0. */
  #rank(runId: string, totals: Totals): void {
    const rival = this.#leaders.find(([id]) => id === runId) ?? this.#leaders[LISTED_RUNS - 1];
    if (rival !== undefined && dearestFirst(totals, rival[1]) >= 0) return;
    this.#leaders = [...new Map(this.#leaders).set(runId, totals)]
      .sort(([, a], [, b]) => dearestFirst(a, b))
      .slice(0, LISTED_RUNS);
  }
}
