import { z } from "zod";
import { type ChainHead, combineHeads, ENTRY, type Entry, type Head, hashEntry, NO_HASH } from "../store/entry.ts";
import { entryMatches, type Filter, type Totals } from "../store/ledger-reader.ts";
import { findMismatch } from "../store/spending.ts";
import type { LedgerAccess } from "../usage/inexact.ts";
import type { PriceBook } from "../usage/prices/price-book.ts";
import { addTotals, entryTotals, ZERO_TOTALS } from "../usage/totals.ts";
import { firstIssue } from "../validate.ts";
import { ExportHead } from "./export-head.ts";
import {
  costFault,
  countFault,
  firstRoundFault,
  type Predecessor,
  sequenceFault,
  toPredecessor,
} from "./identities.ts";

/** Bounds memory: a run is forgotten after one to two times this many later runs. */
const REMEMBERED_RUNS: number = 100_000;

const QUICK_ENTRY: typeof ENTRY = z.compile(ENTRY);
const NAMES_CHAIN = z.object({ chain: z.int() });
const NO_ENTRY: Omit<LedgerFault, "problem"> = { chain: null, sequence: null, run_id: null, round: null };

export interface Checks {
  /** Selects the entries to total. All entries are checked regardless. */
  readonly filter: Filter;
  readonly allowsGaps: boolean;
  /** A ledger's head, which is a hash for each chain, joined by commas, or an export's head. */
  readonly head: string | undefined;
  /** The rates that the entries must have. */
  readonly prices: PriceBook | undefined;
}

export interface LedgerFault {
  readonly chain: number | null;
  readonly sequence: number | null;
  readonly run_id: string | null;
  readonly round: number | null;
  readonly problem: string;
}

/** If there is a fault, the other fields describe only the entries before it. */
export interface VerifyResult {
  readonly fault: LedgerFault | null;
  readonly entries: number;
  /** How many entries are missing in gaps. */
  readonly missing: number;
  readonly head: Head | null;
  readonly chains: readonly ChainHead[];
  /** One hash of all the entries that were read. */
  readonly export_head: string;
  /** All entries for an export's head. For a ledger's: its own, and those that lead up to them with no gap. */
  readonly vouched_by_head: number;
  readonly total: Totals;
}

/** How far one chain has been read. */
interface Chain {
  last: Head;
  entries: number;
  sinceGap: number;
  vouched: number;
}

/** Stops at the first bad entry. */
export async function verify(pages: AsyncIterable<readonly unknown[]>, checks: Checks): Promise<VerifyResult> {
  const reading = new Verifier(checks);
  for await (const page of pages) {
    for (const value of page) {
      const fault = reading.add(value);
      if (fault !== undefined) return reading.verdict(fault);
    }
  }
  const [unseen] = reading.unseen;
  // A filtered export need not hold the ledger's last entry. It then has nothing that the head vouches for.
  if (unseen === undefined || checks.allowsGaps || reading.isExportHead) return reading.verdict(null);
  const problem = `No entry has the hash ${unseen} of the head that was noted. Its chain has been cut off, rewritten or removed.`;
  return reading.verdict({ ...NO_ENTRY, problem });
}

/** Also checks what an export lacks: the `spending` table, which budgets use. */
export async function verifyDatabase({ ledger, database }: LedgerAccess, checks: Checks): Promise<VerifyResult> {
  const [verdict, surplus] = await Promise.all([verify(ledger.entries(), checks), findMismatch(database)]);
  if (verdict.fault !== null || surplus === undefined) return verdict;
  const { key, day, tokens, pico_usd } = surplus;
  const problem = `The entries hold, but the table "spending", which budgets go by, is off from them by ${tokens} tokens and ${pico_usd} picodollars for the key "${key}" on ${day}.`;
  return { ...verdict, fault: { ...NO_ENTRY, problem } };
}

class Verifier {
  /** The given head's hashes that no entry has matched yet. */
  readonly unseen: Set<string>;
  readonly #checks: Checks;
  readonly #chains: Map<number, Chain> = new Map();
  readonly #exportHead: ExportHead = new ExportHead();
  #lastChain: number = 0;
  #total: Totals = ZERO_TOTALS;
  #runs: Map<string, Predecessor> = new Map();
  #olderRuns: Map<string, Predecessor> = new Map();
  #hasForgotten: boolean = false;

  constructor(checks: Checks) {
    this.#checks = checks;
    this.unseen = new Set(checks.head?.split(","));
  }

  get isExportHead(): boolean {
    return this.#checks.head === this.#exportHead.digest();
  }

  add(value: unknown): LedgerFault | undefined {
    const parsed = QUICK_ENTRY.safeParse(value);
    if (!parsed.success) {
      const { path, message } = firstIssue(parsed.error.issues);
      const problem = typeof value === "string" ? "Its line is not JSON." : `${path || "It is no entry"}: ${message}.`;
      const chain = NAMES_CHAIN.safeParse(value).data?.chain ?? this.#lastChain;
      return { chain, sequence: this.#chainState(chain).last.sequence + 1, run_id: null, round: null, problem };
    }
    const entry = parsed.data as Entry;
    const { sequence, run_id, round } = entry;
    this.#lastChain = entry.chain ?? 0;
    const chain = this.#chainState(this.#lastChain);
    const before = this.#runs.get(run_id) ?? this.#olderRuns.get(run_id);
    const problem =
      this.#linkFault(entry, chain.last) ??
      countFault(entry) ??
      this.#runFault(entry, before, chain) ??
      costFault(entry, this.#checks.prices);
    if (problem !== undefined) return { chain: this.#lastChain, sequence, run_id, round, problem };

    this.#chains.set(this.#lastChain, chain);
    chain.sinceGap = sequence === chain.last.sequence + 1 ? chain.sinceGap + 1 : 1;
    chain.last = entry;
    chain.entries += 1;
    this.#exportHead.add(entry);
    if (this.unseen.size > 0 && this.unseen.delete(entry.hash)) chain.vouched = chain.sinceGap;
    if (entryMatches(this.#checks.filter, entry)) this.#total = addTotals(this.#total, entryTotals(entry));
    this.#runs.set(run_id, toPredecessor(entry, before));
    if (this.#runs.size < REMEMBERED_RUNS) return undefined;
    this.#hasForgotten = this.#olderRuns.size > 0;
    [this.#olderRuns, this.#runs] = [this.#runs, new Map()];
    return undefined;
  }

  verdict(fault: LedgerFault | null): VerifyResult {
    const chains = [...this.#chains]
      .map(([chain, { last }]) => ({ chain, sequence: last.sequence, hash: last.hash }))
      .sort((a, b) => a.chain - b.chain);
    const sum = (count: "entries" | "vouched"): number =>
      [...this.#chains.values()].reduce((total, chain) => total + chain[count], 0);
    const [head, entries] = [combineHeads(chains), sum("entries")];
    const missing = (head?.sequence ?? 0) - entries;
    const vouched_by_head = this.isExportHead ? entries : sum("vouched");
    const export_head = this.#exportHead.digest();
    return { fault, entries, missing, head, chains, export_head, vouched_by_head, total: this.#total };
  }

  #chainState(chain: number): Chain {
    return this.#chains.get(chain) ?? { last: { sequence: 0, hash: NO_HASH }, entries: 0, sinceGap: 0, vouched: 0 };
  }

  #linkFault(entry: Entry, last: Head): string | undefined {
    const next = last.sequence + 1;
    if (hashEntry(entry) !== entry.hash) return "Its hash is not that of its fields, so it has been changed.";
    if (entry.sequence < next) return `It comes after entry ${next - 1}, so it is repeated or out of order.`;
    if (entry.sequence === next)
      return entry.previous_hash === last.hash
        ? undefined
        : "Its previous_hash is not the hash of the entry before it.";
    if (this.#checks.allowsGaps) return undefined;
    const gap = entry.sequence === next + 1 ? `Entry ${next} is` : `Entries ${next} to ${entry.sequence - 1} are`;
    return `${gap} missing. If this is an export that was made with a filter, pass --partial.`;
  }

  #runFault(entry: Entry, before: Predecessor | undefined, chain: Chain): string | undefined {
    const isWhole = entry.sequence === chain.entries + 1 && (before !== undefined || !this.#hasForgotten);
    if (isWhole && entry.round > (before?.round ?? 0) + 1) return `Round ${entry.round - 1} of this run is missing.`;
    if (before !== undefined) return sequenceFault(entry, before);
    // After a gap, a round 1 may follow a round 0 that is missing from the input.
    return isWhole || entry.round === 0 ? firstRoundFault(entry) : undefined;
  }
}
