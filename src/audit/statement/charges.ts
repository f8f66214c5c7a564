/** A statement's entries, summed into the lines of its page. */
import type { Entry } from "../../store/entry.ts";
import { BUCKETS, type Bucket, bucketRate, countByBucket } from "../../usage/cost.ts";
import type { FlaggedTotals } from "../../usage/inexact.ts";
import { addTotals, entryTotals, ZERO_TOTALS } from "../../usage/totals.ts";
import { type VerifyResult, verify } from "../verify.ts";

/** One model's use of one bucket at one rate, or its rounds that cost what a provider charged. */
export interface ChargeLine {
  readonly model: string;
  readonly bucket: Bucket | "provider";
  readonly tool: string | null;
  readonly ratePicoUsd: bigint | null;
  readonly quantity: number;
  /** Null if it has no price. */
  readonly costPicoUsd: bigint | null;
}

export class Charges {
  readonly adjustments: Entry[] = [];
  /** Of the rounds that were cancelled, failed or were interrupted. */
  unfinished: FlaggedTotals = ZERO_TOTALS;
  readonly #lines: Map<string, ChargeLine> = new Map();

  get lines(): ChargeLine[] {
    const order: readonly string[] = [...BUCKETS, "provider"];
    return [...this.#lines.values()].sort(
      (a, b) => a.model.localeCompare(b.model, "en") || order.indexOf(a.bucket) - order.indexOf(b.bucket),
    );
  }

  add(entry: Entry): void {
    if (entry.kind === "adjustment") this.adjustments.push(entry);
    else this.#addRound(entry);
  }

  #addRound(entry: Entry): void {
    if (entry.outcome !== "completed") this.unfinished = addTotals(this.unfinished, entryTotals(entry));
    const { model, cost_pico_usd } = entry;
    const isProvidersCost = cost_pico_usd !== null && entry.input_rate_pico_usd === null;
    const quantities = countByBucket(entry);
    let restPicoUsd = BigInt(cost_pico_usd ?? 0);
    for (const bucket of BUCKETS) {
      const quantity = quantities[bucket];
      if (quantity === 0 || (isProvidersCost && bucket !== "tool")) continue;
      const ratePicoUsd = bucketRate(entry, bucket);
      const costPicoUsd = ratePicoUsd === null || cost_pico_usd === null ? null : ratePicoUsd * BigInt(quantity);
      const tool = bucket === "tool" ? entry.tool : null;
      this.#addLine({ model, bucket, tool, ratePicoUsd, quantity, costPicoUsd });
      restPicoUsd -= costPicoUsd ?? 0n;
    }
    if (isProvidersCost)
      this.#addLine({
        model,
        bucket: "provider",
        tool: null,
        ratePicoUsd: null,
        quantity: 1,
        costPicoUsd: restPicoUsd,
      });
  }

  #addLine(line: ChargeLine): void {
    const id = `${line.bucket} ${line.ratePicoUsd} ${line.costPicoUsd === null} ${JSON.stringify(line.tool)} ${line.model}`;
    const sum = this.#lines.get(id);
    const costPicoUsd = line.costPicoUsd === null ? null : line.costPicoUsd + (sum?.costPicoUsd ?? 0n);
    this.#lines.set(id, { ...line, quantity: line.quantity + (sum?.quantity ?? 0), costPicoUsd });
  }
}

/** Verifies a statement's entries, and passes on those that hold. It stops at the first that does not. */
export function verifyEach(
  pages: AsyncIterable<readonly unknown[]>,
  onEntry: (entry: Entry) => void,
): Promise<VerifyResult> {
  async function* observed(): AsyncGenerator<readonly unknown[]> {
    for await (const page of pages) {
      yield page;
      // `verify` asks for the next page only if all of this one holds.
      for (const entry of page) onEntry(entry as Entry);
    }
  }
  return verify(observed(), { filter: {}, allowsGaps: true, head: undefined, prices: undefined });
}
