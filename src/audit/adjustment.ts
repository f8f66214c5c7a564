/** A credit or a correction is a ledger entry of its own, so history is never edited. */
import { randomBytes } from "node:crypto";
import type { Database } from "../store/database.ts";
import type { EntryContent } from "../store/entry.ts";
import { Lease } from "../store/lease.ts";
import { Ledger } from "../store/ledger.ts";
import { buildEntry } from "../usage/round-entry.ts";

/** Totals by model then show adjustments in a row of their own. */
const ADJUSTMENT_MODEL: string = "(adjustment)";

export interface Adjustment {
  readonly key: string | null;
  /** Negative for a credit. */
  readonly costPicoUsd: bigint;
  readonly reason: string;
}

export function buildAdjustment({ key, costPicoUsd, reason }: Adjustment, id: string, time: string): EntryContent {
  const empty = buildEntry(
    { run: { id, api: "audit", key }, round: 0, choice: undefined, model: ADJUSTMENT_MODEL, cacheRule: "first-round" },
    undefined,
    { billed: undefined, expected: undefined },
    { started_at: time, ended_at: time },
  );
  const cost = String(costPicoUsd);
  return { ...empty, kind: "adjustment", outcome: "completed", reason, cost_pico_usd: cost, spent_pico_usd: cost };
}

export async function enterAdjustment(database: Database, adjustment: Adjustment, now: Date): Promise<EntryContent> {
  const content = buildAdjustment(adjustment, `adj_${randomBytes(16).toString("hex")}`, now.toISOString());
  const lease = new Lease(database);
  await lease.take();
  const ledger = new Ledger(database, lease);
  // Should this process die between the two writes, the next one enters the same content.
  await ledger.open({ content, isFirst: false, promptTokens: 0, most: { tokens: 0, picoUsd: 0n } });
  await ledger.append(content);
  return content;
}
