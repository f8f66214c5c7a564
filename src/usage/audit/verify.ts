import { z } from "zod";
import { ENTRY, type Entry, type Head, hashOf, NO_HASH } from "../../store/entry.ts";
import { type Filter, matches, type Totals } from "../../store/ledger-reader.ts";
import { firstFault } from "../../validate.ts";
import type { PriceBook } from "../prices/price-book.ts";
import { NOTHING, plus, totalsOf } from "../totals.ts";
import { costFault, countFault, openingFault, type Predecessor, predecessorOf, sequelFault } from "./identities.ts";

/** Memory must not grow with the ledger, so a run is forgotten once between one and two times this many have followed. */
const REMEMBERED_RUNS: number = 100_000;

const QUICK_ENTRY: typeof ENTRY = z.compile(ENTRY);

export interface Checks {
  /** Which entries the total is of. All are checked. */
  readonly filter: Filter;
  readonly allowsGaps: boolean;
  /** A hash that some entry must have. */
  readonly head: string | undefined;
  /** The rates that the entries must have. */
  readonly prices: PriceBook | undefined;
}

export interface Fault {
  readonly sequence: number | null;
  readonly run_id: string | null;
  readonly round: number | null;
  readonly problem: string;
}

/** After a fault, the rest is of the entries before it. */
export interface Verdict {
  readonly fault: Fault | null;
  readonly entries: number;
  /** Those that the gaps leave out. */
  readonly missing: number;
  readonly head: Head | null;
  /** How many the noted head proves: its own entry, and those that lead up to it with no gap. */
  readonly vouched_by_head: number;
  readonly total: Totals;
}

/** Stops at the first bad entry. */
export async function verify(pages: AsyncIterable<readonly unknown[]>, checks: Checks): Promise<Verdict> {
  const chain = new Chain(checks);
  for await (const page of pages) {
    for (const value of page) {
      const fault = chain.add(value);
      if (fault !== undefined) return chain.verdict(fault);
    }
  }
  if (checks.head === undefined || chain.vouched > 0) return chain.verdict(null);
  const problem = "No entry has the head that was noted. The end has been cut off, or the chain has been rewritten.";
  return chain.verdict({ sequence: null, run_id: null, round: null, problem });
}

class Chain {
  vouched: number = 0;
  readonly #checks: Checks;
  #last: Head = { sequence: 0, hash: NO_HASH };
  #entries: number = 0;
  #sinceGap: number = 0;
  #total: Totals = NOTHING;
  #runs: Map<string, Predecessor> = new Map();
  #olderRuns: Map<string, Predecessor> = new Map();
  #hasForgotten: boolean = false;

  constructor(checks: Checks) {
    this.#checks = checks;
  }

  add(value: unknown): Fault | undefined {
    const parsed = QUICK_ENTRY.safeParse(value);
    if (!parsed.success) {
      const { path, message } = firstFault(parsed.error.issues);
      const problem = typeof value === "string" ? "Its line is not JSON." : `${path || "It is no entry"}: ${message}.`;
      return { sequence: this.#last.sequence + 1, run_id: null, round: null, problem };
    }
    const entry = parsed.data;
    const { sequence, run_id, round } = entry;
    const before = this.#runs.get(run_id) ?? this.#olderRuns.get(run_id);
    const problem =
      this.#linkFault(entry) ??
      countFault(entry) ??
      this.#runFault(entry, before) ??
      costFault(entry, this.#checks.prices);
    if (problem !== undefined) return { sequence, run_id, round, problem };

    this.#sinceGap = sequence === this.#last.sequence + 1 ? this.#sinceGap + 1 : 1;
    this.#last = entry;
    this.#entries += 1;
    if (entry.hash === this.#checks.head) this.vouched = this.#sinceGap;
    if (matches(this.#checks.filter, entry)) this.#total = plus(this.#total, totalsOf(entry));
    this.#runs.set(run_id, predecessorOf(entry, before));
    if (this.#runs.size < REMEMBERED_RUNS) return undefined;
    this.#hasForgotten = this.#olderRuns.size > 0;
    [this.#olderRuns, this.#runs] = [this.#runs, new Map()];
    return undefined;
  }

  verdict(fault: Fault | null): Verdict {
    const { sequence, hash } = this.#last;
    const head = sequence === 0 ? null : { sequence, hash };
    const entries = this.#entries;
    return { fault, entries, missing: sequence - entries, head, vouched_by_head: this.vouched, total: this.#total };
  }

  #linkFault(entry: Entry): string | undefined {
    const next = this.#last.sequence + 1;
    if (hashOf(entry) !== entry.hash) return "Its hash is not that of its fields, so it has been changed.";
    if (entry.sequence < next) return `It comes after entry ${next - 1}, so it is repeated or out of order.`;
    if (entry.sequence === next)
      return entry.previous_hash === this.#last.hash
        ? undefined
        : "Its previous_hash is not the hash of the entry before it.";
    if (this.#checks.allowsGaps) return undefined;
    const gap = entry.sequence === next + 1 ? `Entry ${next} is` : `Entries ${next} to ${entry.sequence - 1} are`;
    return `${gap} missing. If this is an export that was made with a filter, pass --partial.`;
  }

  #runFault(entry: Entry, before: Predecessor | undefined): string | undefined {
    const isWhole = entry.sequence === this.#entries + 1 && (before !== undefined || !this.#hasForgotten);
    if (isWhole && entry.round > (before?.round ?? 0) + 1) return `Round ${entry.round - 1} of this run is missing.`;
    if (before !== undefined) return sequelFault(entry, before);
    // Across a gap, a round 1 may follow a round 0 that is not at hand.
    return isWhole || entry.round === 0 ? openingFault(entry) : undefined;
  }
}
