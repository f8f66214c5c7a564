import type { Entry } from "../../../store/entry.ts";
import type { Filter, LedgerReader, Totals } from "../../../store/ledger-reader.ts";
import { plus, totalsOf } from "../../totals.ts";
import { dearestFirst } from "./tally.ts";

const LISTED_RUNS: number = 10;

/**
 * Finds the dearest runs in memory that does not grow with the ledger. Runs are summed within each page of entries. A
 * run whose first round is not in the page may have more in earlier ones, so the database sums that run.
 */
export class DearestRuns {
  readonly #ledger: LedgerReader;
  readonly #filter: Filter;
  #leaders: [runId: string, totals: Totals][] = [];

  constructor(ledger: LedgerReader, filter: Filter) {
    this.#ledger = ledger;
    this.#filter = filter;
  }

  async add(page: readonly Entry[]): Promise<void> {
    const runs = new Map<string, Totals>();
    for (const entry of page) {
      const before = runs.get(entry.run_id);
      runs.set(entry.run_id, before === undefined ? totalsOf(entry) : plus(before, totalsOf(entry)));
    }
    const runIds = [...runs].filter(([, totals]) => totals.runs === 0).map(([runId]) => runId);
    if (runIds.length > 0)
      for (const totals of await this.#ledger.totals({ ...this.#filter, runIds }, ["run_id"]))
        runs.set(totals.run_id, totals);
    const last = this.#leaders[LISTED_RUNS - 1];
    const rivals = [...runs].filter(([, totals]) => last === undefined || dearestFirst(totals, last[1]) < 0);
    this.#leaders = [...new Map([...this.#leaders, ...rivals])]
      .sort(([, a], [, b]) => dearestFirst(a, b))
      .slice(0, LISTED_RUNS);
  }

  runIds(): string[] {
    return this.#leaders.map(([runId]) => runId);
  }
}
