/** One round's tokens and cost, by what each token was to the engine. docs/runs.md has these definitions. */
import type { Entry } from "../../store/entry.ts";
import { bucketRate, countByBucket } from "../../usage/cost.ts";
import { rereadTokens } from "../report/tally.ts";

export type RoundPartName =
  | "cached"
  | "reread"
  | "new"
  | "analysis"
  | "commentary"
  | "final"
  | "framing"
  /** Output that a chat upstream does not count by channel. */
  | "other_output"
  | "tool"
  | "provider";

export interface RoundPart {
  /** Tokens; or calls for `tool`, and 1 for `provider`. */
  readonly count: number;
  /** Null if it has no rate. */
  readonly pico_usd: string | null;
}

/** Parts with a count of zero are left out. The costs add up to the round's cost exactly. */
export type RoundParts = Partial<Record<RoundPartName, RoundPart>>;

const atRate = (count: number, rate: bigint | null): RoundPart => ({
  count,
  pico_usd: rate === null ? null : String(BigInt(count) * rate),
});

/** A prompt is billed as its cached tokens, then its cache writes, and then plain input. */
function priceInput(entry: Entry, start: number, end: number): RoundPart {
  const counts = countByBucket(entry);
  let cost: bigint | null = 0n;
  let from = 0;
  for (const bucket of ["cached", "cache_write", "input"] as const) {
    const overlap = Math.min(end, from + counts[bucket]) - Math.max(start, from);
    const rate = bucketRate(entry, bucket);
    if (overlap > 0) cost = cost === null || rate === null ? null : cost + BigInt(overlap) * rate;
    from += counts[bucket];
  }
  return { count: end - start, pico_usd: cost?.toString() ?? null };
}

export function splitRound(entry: Entry): RoundParts {
  const { output, reasoning, tool } = countByBucket(entry);
  const cachedEnd = entry.cached_tokens ?? 0;
  const rereadEnd = Math.max(cachedEnd, rereadTokens(entry));
  const outputRate = bucketRate(entry, "output");
  const toolPart = atRate(tool, bucketRate(entry, "tool"));
  const providerCost = entry.input_rate_pico_usd === null ? entry.cost_pico_usd : null;
  const parts: Record<RoundPartName, RoundPart> = {
    cached: priceInput(entry, 0, cachedEnd),
    reread: priceInput(entry, cachedEnd, rereadEnd),
    new: priceInput(entry, rereadEnd, entry.input_tokens ?? 0),
    analysis: atRate(reasoning, bucketRate(entry, "reasoning")),
    commentary: atRate(entry.commentary_tokens ?? 0, outputRate),
    final: atRate(entry.final_tokens ?? 0, outputRate),
    framing: atRate(entry.framing_tokens ?? 0, outputRate),
    other_output: atRate(entry.framing_tokens === null ? output : 0, outputRate),
    tool: toolPart,
    provider: atRate(providerCost === null ? 0 : 1, BigInt(providerCost ?? 0) - BigInt(toolPart.pico_usd ?? 0)),
  };
  return Object.fromEntries(Object.entries(parts).filter(([, { count }]) => count > 0));
}
