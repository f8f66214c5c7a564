import type { Filter, GroupValues, LedgerReader, Totals } from "../store/ledger-reader.ts";
import { BUCKETS, type Bucket, bucketRate, countByBucket } from "./cost.ts";

/** One key's use of one model and bucket at one rate, what a provider charged it, or its adjustments for one reason. */
export interface LineItem {
  readonly key: string | null;
  readonly model: string;
  readonly bucket: Bucket | "provider" | "adjustment";
  /** Such as `gpt-oss-20b, input_tokens` or `gpt-oss-20b, python_calls`. */
  readonly name: string;
  /** Tokens, calls or adjustments. */
  readonly quantity: number;
  readonly ratePicoUsd: bigint | null;
  /** Null if it has no price. */
  readonly costPicoUsd: bigint | null;
}

const NAMES: Readonly<Record<Exclude<Bucket, "tool">, string>> = {
  input: "input_tokens",
  cached: "cached_input_tokens",
  cache_write: "cache_write_tokens",
  output: "output_tokens",
  reasoning: "reasoning_tokens",
};

const GROUPINGS = [
  ...(["key", "model", "tool", "price_source", "reason"] as const),
  ...BUCKETS.map((bucket) => `${bucket}_rate_pico_usd` as const),
];

function itemize(group: Totals & GroupValues<(typeof GROUPINGS)[number]>): LineItem[] {
  const { key, model, adjustments } = group;
  if (adjustments !== undefined) {
    const { entries: quantity, pico_usd: costPicoUsd } = adjustments;
    const name = `adjustment, ${group.reason}`;
    return [{ key, model, bucket: "adjustment", name, quantity, ratePicoUsd: null, costPicoUsd }];
  }
  const quantities = countByBucket({ ...group, billed_cached_tokens: group.cached_tokens });
  const isProvidersCost = group.price_source !== null && group.input_rate_pico_usd === null;
  const buckets = BUCKETS.filter((bucket) => quantities[bucket] > 0 && (bucket === "tool" || !isProvidersCost));
  const items = buckets.map((bucket): LineItem => {
    const name = `${model}, ${bucket === "tool" ? `${group.tool}_calls` : NAMES[bucket]}`;
    const [quantity, ratePicoUsd] = [quantities[bucket], bucketRate(group, bucket)];
    const costPicoUsd = ratePicoUsd === null ? null : ratePicoUsd * BigInt(quantity);
    return { key, model, bucket, name, quantity, ratePicoUsd, costPicoUsd };
  });
  if (!isProvidersCost) return items;
  // A provider gives one cost for all of a round's tokens.
  const quantity = group.input_tokens + group.output_tokens;
  const costPicoUsd = group.cost_pico_usd - (items[0]?.costPicoUsd ?? 0n);
  const name = `${model}, provider_charges`;
  return [{ key, model, bucket: "provider", name, quantity, ratePicoUsd: null, costPicoUsd }, ...items];
}

type Label = "project" | "end_user";
export type LabelledItem = LineItem & Partial<GroupValues<Label>>;

/** The items' costs add up to the entries' costs exactly, since a cost is never rounded. `labels` divide them further. */
export async function lineItems(
  ledger: LedgerReader,
  filter: Filter,
  labels: readonly Label[] = [],
): Promise<LabelledItem[]> {
  const items = new Map<string, LabelledItem>();
  for (const group of await ledger.totals(filter, [...GROUPINGS, ...labels])) {
    const named = Object.fromEntries(labels.map((label) => [label, group[label]]));
    for (const item of itemize(group)) {
      const id = JSON.stringify([item.key, item.name, item.ratePicoUsd?.toString(), named]);
      const earlier = items.get(id);
      const quantity = item.quantity + (earlier?.quantity ?? 0);
      const costPicoUsd = item.costPicoUsd === null ? null : item.costPicoUsd + (earlier?.costPicoUsd ?? 0n);
      items.set(id, { ...item, ...named, quantity, costPicoUsd });
    }
  }
  return [...items.values()];
}
