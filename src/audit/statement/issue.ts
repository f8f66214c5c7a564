/** Makes and signs one key's statement for one month. */
import { setTimeout } from "node:timers/promises";
import { RuntimeError } from "../../errors.ts";
import type { Database } from "../../store/database.ts";
import type { ChainHead } from "../../store/entry.ts";
import { Keys } from "../../store/keys.ts";
import { type Filter, LedgerReader } from "../../store/ledger-reader.ts";
import { readRefusals } from "../../store/refusals.ts";
import type { FlaggedTotals, LedgerAccess } from "../../usage/inexact.ts";
import { Signer } from "../../usage/receipts/signing.ts";
import { asJsonl } from "../export.ts";
import { Charges, verifyEach } from "./charges.ts";
import { findPeriod, type StatementSummary } from "./summary.ts";

/** Long enough for a round that has just ended in another process to reach the disk. */
const COMMIT_WAIT_MS: number = 1000;

/** All that the page shows. A payer can rebuild it from the statement's file. */
export interface StatementContent {
  readonly summary: StatementSummary;
  readonly charges: Charges;
  readonly total: FlaggedTotals;
  /** The thumbprint of the key that signed it. */
  readonly signedBy: string;
}

export interface IssuedStatement extends StatementContent {
  readonly file: AsyncIterable<string>;
  /** With these, another process can write the same file. */
  readonly firstLine: string;
  readonly filter: Filter;
  readonly ends: readonly ChainHead[];
}

export async function issueStatement(
  { ledger: growing, database }: LedgerAccess,
  { key, month, made_at }: Pick<StatementSummary, "key" | "month" | "made_at">,
): Promise<IssuedStatement> {
  const { since, until } = findPeriod({ month, made_at });
  if (until <= since) throw new RuntimeError({ code: "invalid_value", problem: `${month} has not begun, in UTC.` });
  if ((await growing.openRounds()) > 0) await setTimeout(COMMIT_WAIT_MS);
  const ledger = await growing.asOfNow();
  const filter = { keys: [key], since, until };
  const charges = new Charges();
  const { fault, entries, export_head, total } = await verifyEach(ledger.entries(filter), (it) => charges.add(it));
  if (fault !== null)
    throw new RuntimeError({
      code: "conflict",
      problem: `Entry ${fault.sequence} does not verify, so nothing was signed. ${fault.problem}`,
      remedy: "Run `runtime audit verify`.",
    });
  const summary: StatementSummary = {
    version: 1,
    key,
    month,
    made_at,
    entries,
    export_head,
    cost_pico_usd: String(total.cost_pico_usd),
    budget: key === null ? null : await readBudget(database, key, month),
    refusals: key === null ? {} : await readRefusals(database, key, month),
  };
  const signer = await Signer.load(database);
  const firstLine = `${JSON.stringify({ statement: signer.sign("statement", summary) })}\n`;
  const source = { firstLine, filter, ends: await ledger.chainHeads() };
  return { summary, charges, total, signedBy: signer.publicJwk.kid, ...source, file: statementFile(database, source) };
}

export async function* statementFile(
  database: Database,
  { firstLine, filter, ends }: Pick<IssuedStatement, "firstLine" | "filter" | "ends">,
): AsyncGenerator<string> {
  yield firstLine;
  yield* asJsonl(new LedgerReader(database, ends), filter);
}

/** The key's budgets as they are now, and what was spent of them: in the month, on its highest day, or up to its end. */
async function readBudget(database: Database, name: string, month: string): Promise<StatementSummary["budget"]> {
  const key = (await new Keys(database).list()).find((each) => each.name === name);
  if (key === undefined || (key.budget_pico_usd === null && key.budget_tokens === null)) return null;
  const days = await database.read(
    database.sql
      .selectFrom("spending")
      .select(({ fn, cast }) => [
        fn.sum<number>("tokens").as("tokens"),
        cast<string>(fn.sum("pico_usd"), "text").as("pico_usd"),
      ])
      .where("key", "=", name)
      .where("day", ">=", key.budget_period === "total" ? "" : `${month}-01`)
      .where("day", "<=", `${month}-31`)
      .groupBy("day"),
  );
  const combine = (a: bigint, b: bigint): bigint => (key.budget_period !== "day" ? a + b : a > b ? a : b);
  return {
    period: key.budget_period,
    pico_usd: key.budget_pico_usd,
    tokens: key.budget_tokens,
    spent_pico_usd: String(days.map((day) => BigInt(day.pico_usd)).reduce(combine, 0n)),
    spent_tokens: Number(days.map((day) => BigInt(day.tokens)).reduce(combine, 0n)),
  };
}
