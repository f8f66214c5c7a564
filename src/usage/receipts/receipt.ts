/** What a run's reply promises of its ledger entries. docs/statements.md defines it. */
import type { EntryContent } from "../../store/entry.ts";

/** The fields that decide what a round costs, and in which month it is billed. */
export const RECEIPT_FIELDS = [
  "round",
  "ended_at",
  "model",
  "source",
  "input_tokens",
  "billed_cached_tokens",
  "cache_write_tokens",
  "output_tokens",
  "reasoning_tokens",
  "tool_calls",
  "input_rate_pico_usd",
  "cached_rate_pico_usd",
  "cache_write_rate_pico_usd",
  "output_rate_pico_usd",
  "reasoning_rate_pico_usd",
  "tool_rate_pico_usd",
  "cost_pico_usd",
] as const satisfies readonly (keyof EntryContent)[];

export type ReceiptRound = Required<Pick<EntryContent, (typeof RECEIPT_FIELDS)[number]>>;

export interface Receipt extends Pick<EntryContent, "run_id" | "key"> {
  readonly version: 1;
  /** All that the run has in the ledger. */
  readonly rounds: readonly ReceiptRound[];
}

function toReceiptRound(entry: EntryContent): ReceiptRound {
  const round: Record<string, unknown> = {};
  for (const field of RECEIPT_FIELDS) round[field] = entry[field] ?? null;
  return round as ReceiptRound;
}

/** Undefined for a run with no rounds, or with one whose write failed, since the ledger may then come to differ. */
export function buildReceipt(entries: readonly (EntryContent | undefined)[]): Receipt | undefined {
  const [first] = entries;
  if (first === undefined || !entries.every((entry) => entry !== undefined)) return undefined;
  return { version: 1, run_id: first.run_id, key: first.key, rounds: entries.map(toReceiptRound) };
}
