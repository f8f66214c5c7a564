import type { Filter, LedgerReader } from "../store/ledger-reader.ts";
import { BUCKETS, type Bucket, bucketRate, countByBucket } from "./cost.ts";

/** One key's use of one model and bucket, at one rate. */
export interface LineItem {
  readonly key: string | null;
  readonly model: string;
  readonly bucket: Bucket;
  /** Such as `gpt-oss-20b, input_tokens` or `gpt-oss-20b, python_calls`. */
  readonly name: string;
  readonly quantity: number;
  readonly ratePicoUsd: bigint | null;
  readonly costPicoUsd: bigint | null;
}

const NAMES: Readonly<Record<Exclude<Bucket, "tool">, string>> = {
  input: "input_tokens",
  cached: "cached_input_tokens",
  cache_write: "cache_write_tokens",
  output: "output_tokens",
  reasoning: "reasoning_tokens",
};

/** The items' costs add up to the rounds' costs exactly, since a cost is never rounded. */
export async function lineItems(ledger: LedgerReader, filter: Filter): Promise<LineItem[]> {
  const rates = BUCKETS.map((bucket) => `${bucket}_rate_pico_usd` as const);
  const items = new Map<string, LineItem>();
  for (const group of await ledger.totals(filter, ["key", "model", "tool", ...rates])) {
    const { key, model } = group;
    const quantities = countByBucket({ ...group, billed_cached_tokens: group.cached_tokens });
    for (const bucket of BUCKETS.filter((each) => quantities[each] > 0)) {
      const name = `${model}, ${bucket === "tool" ? `${group.tool}_calls` : NAMES[bucket]}`;
      const ratePicoUsd = bucketRate(group, bucket);
      const id = JSON.stringify([key, name, ratePicoUsd?.toString()]);
      const quantity = quantities[bucket] + (items.get(id)?.quantity ?? 0);
      const costPicoUsd = ratePicoUsd === null ? null : ratePicoUsd * BigInt(quantity);
      items.set(id, { key, model, bucket, name, quantity, ratePicoUsd, costPicoUsd });
    }
  }
  return [...items.values()];
}
