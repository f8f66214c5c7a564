/** The process that verifies the ledger, or makes a statement, for a server. It does one job and exits. */
import { constants, setPriority } from "node:os";
import { type Problem, toProblem } from "../../errors.ts";
import type { ChainHead } from "../../store/entry.ts";
import { type Filter, LedgerReader } from "../../store/ledger-reader.ts";
import { openStore, type StoreSettings } from "../../store/open.ts";
import type { LedgerAccess } from "../../usage/inexact.ts";
import { issueStatement } from "../statement/issue.ts";
import { renderStatement } from "../statement/page.ts";
import type { StatementSummary } from "../statement/summary.ts";
import { type VerifyResult, verify, verifyDatabase } from "../verify.ts";

export type AuditJob =
  /** With `keys`, only their entries are read. */
  | { readonly kind: "verify"; readonly keys: Filter["keys"] }
  | ({ readonly kind: "statement" } & Pick<StatementSummary, "key" | "month" | "made_at">);

export interface AuditResults {
  readonly verify: VerifyResult;
  /** The file is `firstLine`, and then the entries that match `filter`, up to `ends`. */
  readonly statement: { page: string; firstLine: string; filter: Filter; ends: readonly ChainHead[] };
}

export type AuditReply = { readonly value: AuditResults[AuditJob["kind"]] } | { readonly failure: Problem };

async function runJob(books: LedgerAccess, job: AuditJob): Promise<AuditResults[AuditJob["kind"]]> {
  if (job.kind === "statement") {
    const statement = await issueStatement(books, job);
    const { firstLine, filter, ends } = statement;
    return { page: renderStatement(statement), firstLine, filter, ends };
  }
  const { keys } = job;
  const checks = { filter: {}, allowsGaps: keys !== undefined, head: undefined, prices: undefined };
  return keys === undefined ? verifyDatabase(books, checks) : verify(books.ledger.entries({ keys }), checks);
}

async function answer(settings: StoreSettings, job: AuditJob): Promise<AuditReply> {
  try {
    const database = await openStore(settings);
    const books = { database, ledger: new LedgerReader(database) };
    return { value: await runJob(books, job).finally(() => database.close()) };
  } catch (error) {
    return { failure: toProblem(error, "server_error") };
  }
}

// It takes only the time that the server's runs leave over. The database's thread starts later, and inherits this.
setPriority(constants.priority.PRIORITY_LOW);
process.once("disconnect", () => process.exit());
process.once("message", async ({ settings, job }: { settings: StoreSettings; job: AuditJob }) => {
  process.send?.(await answer(settings, job));
});
