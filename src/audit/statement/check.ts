/**
 * Checks a statement against its payer's receipts. The operator holds the signing key, so a signature on the statement
 * proves only who made it. The proof is that the same key signed each receipt, when the run ended.
 */
import { hash } from "node:crypto";
import { RuntimeError } from "../../errors.ts";
import type { Entry } from "../../store/entry.ts";
import { RECEIPT_FIELDS, type Receipt, type ReceiptRound } from "../../usage/receipts/receipt.ts";
import type { SignatureChecker } from "../../usage/receipts/signing.ts";
import type { StatementFile } from "../read-export.ts";
import { Charges, verifyEach } from "./charges.ts";
import type { StatementContent } from "./issue.ts";
import type { FoundReceipt } from "./read-receipts.ts";
import { findPeriod, STATEMENT_SUMMARY, type StatementPeriod, type StatementSummary } from "./summary.ts";

export interface StatementFinding {
  readonly kind: "padded" | "repriced" | "changed" | "added" | "missing" | "altered" | "bad_receipt";
  readonly run_id: string | null;
  readonly problem: string;
}

export interface UnreceiptedRun extends Pick<Entry, "run_id" | "ended_at" | "outcome"> {
  readonly rounds: number;
  readonly cost_pico_usd: bigint;
}

export interface StatementCheck extends StatementContent {
  /** `unproved`: nothing contradicts the statement, but it bills something that has no receipt. */
  readonly verdict: "ok" | "unproved" | "failed";
  readonly findings: readonly StatementFinding[];
  /** The rounds that agree with their receipts. */
  readonly receipted: { readonly rounds: number; readonly cost_pico_usd: bigint };
  readonly unreceipted: readonly UnreceiptedRun[];
  /** How many receipts are of other keys or other months. */
  readonly otherReceipts: number;
}

export async function checkStatement(
  { signedSummary, pages }: StatementFile,
  receipts: AsyncIterable<FoundReceipt> | Iterable<FoundReceipt>,
  signatures: SignatureChecker,
): Promise<StatementCheck> {
  const summary = readSummary(signedSummary, signatures);
  const matcher = new ReceiptMatcher(summary);
  for await (const { text, where } of receipts) matcher.addReceipt(signatures.readPayload("receipt", text), where);
  const charges = new Charges();
  const { fault, entries, export_head, total } = await verifyEach(pages, (entry) => {
    charges.add(entry);
    matcher.addEntry(entry);
  });
  if (fault !== null) matcher.report("altered", fault.run_id, `Entry ${fault.sequence}: ${fault.problem}`);
  else {
    matcher.reportMissing();
    if (export_head !== summary.export_head || entries !== summary.entries)
      matcher.report("altered", null, `These ${entries} entries are not the ${summary.entries} that were signed.`);
    else if (String(total.cost_pico_usd) !== summary.cost_pico_usd)
      matcher.report("altered", null, "The total that was signed is not the sum of the entries.");
  }
  const { findings, receipted, otherReceipts } = matcher;
  const unreceipted = [...matcher.unreceipted.values()];
  const hasCorrections = charges.adjustments.some(({ cost_pico_usd }) => BigInt(cost_pico_usd ?? 0) > 0n);
  const verdict = findings.length > 0 ? "failed" : unreceipted.length > 0 || hasCorrections ? "unproved" : "ok";
  const signedBy = signatures.publicJwk.kid;
  return { summary, charges, total, signedBy, verdict, findings, receipted, unreceipted, otherReceipts };
}

function readSummary(signed: string, signatures: SignatureChecker): StatementSummary {
  const payload = signatures.readPayload("statement", signed);
  const { data } = STATEMENT_SUMMARY.safeParse(payload);
  if (data !== undefined) return data;
  const problem =
    payload === undefined
      ? `The key ${signatures.publicJwk.kid} did not sign this statement. It is from another server, or was changed.`
      : "The statement's summary is not in a format that this release knows.";
  throw new RuntimeError({ code: "invalid_export", problem });
}

/** A receipt, less the rounds that the statement has shown so far. */
type OpenReceipt = Pick<Receipt, "key"> & { readonly rounds: Map<number, ReceiptRound>; readonly digest: string };

class ReceiptMatcher {
  readonly findings: StatementFinding[] = [];
  readonly receipted = { rounds: 0, cost_pico_usd: 0n };
  readonly unreceipted: Map<string, UnreceiptedRun> = new Map();
  otherReceipts: number = 0;
  readonly #key: string | null;
  readonly #period: StatementPeriod;
  /** Those of other months are kept too: a statement may bill their runs again. */
  readonly #receipts: Map<string, OpenReceipt> = new Map();

  constructor(summary: StatementSummary) {
    this.#key = summary.key;
    this.#period = findPeriod(summary);
  }

  report(kind: StatementFinding["kind"], run_id: string | null, problem: string): void {
    this.findings.push({ kind, run_id, problem });
  }

  addReceipt(payload: unknown, where: string): void {
    const receipt = payload as Receipt | undefined;
    if (receipt?.version !== 1) {
      const cause = payload === undefined ? "is damaged, or this key did not sign it" : "is of a later release";
      this.report("bad_receipt", null, `The receipt in ${where} ${cause}.`);
      return;
    }
    const { run_id, key, rounds } = receipt;
    const digest = hash("sha256", JSON.stringify(receipt), "base64");
    const earlier = this.#receipts.get(run_id);
    if (earlier === undefined) {
      this.#receipts.set(run_id, { key, digest, rounds: new Map(rounds.map((round) => [round.round, round])) });
      if (!rounds.some((round) => this.#covers(key, round))) this.otherReceipts += 1;
    } else if (earlier.digest !== digest)
      this.report("bad_receipt", run_id, `The receipt in ${where} differs from another that was signed for its run.`);
  }

  addEntry(entry: Entry): void {
    const { run_id, round, ended_at, outcome } = entry;
    const cost = BigInt(entry.cost_pico_usd ?? 0);
    const receipt = this.#receipts.get(run_id);
    const difference = receipt && findDifference(entry, receipt);
    receipt?.rounds.delete(round);
    if (!this.#covers(entry.key, entry))
      this.report("added", run_id, `Round ${round} is of another key, or ended outside the period.`);
    else if (difference !== undefined) this.report(difference.kind, run_id, difference.problem);
    else if (receipt !== undefined) {
      this.receipted.rounds += 1;
      this.receipted.cost_pico_usd += cost;
    } else if (entry.kind !== "adjustment") {
      const { rounds = 0, cost_pico_usd = 0n } = this.unreceipted.get(run_id) ?? {};
      this.unreceipted.set(run_id, {
        run_id,
        ended_at,
        outcome,
        rounds: rounds + 1,
        cost_pico_usd: cost_pico_usd + cost,
      });
    }
  }

  reportMissing(): void {
    for (const [runId, { key, rounds }] of this.#receipts)
      for (const round of rounds.values())
        if (this.#covers(key, round))
          this.report("missing", runId, `Round ${round.round} is on a receipt, and not in the statement.`);
  }

  /** A run that crosses the end of a month has rounds in two statements. */
  #covers(key: string | null, { ended_at }: Pick<Entry, "ended_at">): boolean {
    return key === this.#key && ended_at >= this.#period.since && ended_at < this.#period.until;
  }
}

function findDifference(entry: Entry, receipt: OpenReceipt): Omit<StatementFinding, "run_id"> | undefined {
  const promised = receipt.rounds.get(entry.round);
  if (promised === undefined) return { kind: "added", problem: `Round ${entry.round} is not on the run's receipt.` };
  if (receipt.key !== entry.key) return { kind: "added", problem: "Its receipt is for another key." };
  const fields = RECEIPT_FIELDS.filter((field) => (entry[field] ?? null) !== promised[field]);
  if (fields.length === 0) return undefined;
  const isPadded = fields.some(
    (field) => /_tokens$|_calls$/.test(field) && Number(entry[field]) > Number(promised[field]),
  );
  const isRepriced = fields.some((field) => field.includes("_rate_")) || fields.join() === "cost_pico_usd";
  const details = fields.map((field) => `${field} is ${entry[field] ?? null} (receipt: ${promised[field]})`);
  return {
    kind: isPadded ? "padded" : isRepriced ? "repriced" : "changed",
    problem: `In round ${entry.round}, ${details.join(", ")}.`,
  };
}
