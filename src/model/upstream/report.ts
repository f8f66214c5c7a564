import { z } from "zod";
import type { RoundCounts } from "../../usage/counts.ts";

export type UpstreamUsage = Pick<RoundCounts, "inputTokens" | "cachedTokens" | "outputTokens" | "reasoningTokens">;

/** A larger figure cannot be one round's count, and its cost would overflow the ledger. */
const count = z.int().min(0).max(1e9);
const maybe = count.nullish().catch(undefined);

const USAGE = z.object({
  prompt_tokens: count,
  completion_tokens: count,
  total_tokens: maybe,
  prompt_tokens_details: z.object({ cached_tokens: maybe }).nullish().catch(undefined),
  completion_tokens_details: z.object({ reasoning_tokens: maybe }).nullish().catch(undefined),
  prompt_cache_hit_tokens: maybe,
  cached_tokens: maybe,
  reasoning_tokens: maybe,
});

const clampPart = (whole: number, part: number | null | undefined): number | null =>
  typeof part === "number" ? Math.min(part, whole) : null;

/** Undefined unless it gives both the prompt and the completion. */
export function parseUsage(given: unknown): UpstreamUsage | undefined {
  const usage = given ? USAGE.safeParse(given).data : undefined;
  if (usage === undefined) return undefined;
  const { prompt_tokens: inputTokens, completion_tokens: completion, total_tokens: total } = usage;
  const cached = usage.prompt_tokens_details?.cached_tokens ?? usage.prompt_cache_hit_tokens ?? usage.cached_tokens;
  const reasoning = usage.completion_tokens_details?.reasoning_tokens ?? usage.reasoning_tokens;
  // xAI leaves reasoning out of the completion, and shows that by its total.
  const outputTokens =
    reasoning && total === inputTokens + completion + reasoning ? completion + reasoning : completion;
  return {
    inputTokens,
    cachedTokens: clampPart(inputTokens, cached),
    outputTokens,
    reasoningTokens: clampPart(outputTokens, reasoning),
  };
}

/** The later usage wins. If it only repeats the totals, the earlier cached and reasoning counts are kept. */
export function mergeUsage(
  earlier: UpstreamUsage | undefined,
  later: UpstreamUsage | undefined,
): UpstreamUsage | undefined {
  if (later === undefined || earlier === undefined) return later ?? earlier;
  return {
    ...later,
    cachedTokens: later.cachedTokens ?? (later.inputTokens === earlier.inputTokens ? earlier.cachedTokens : null),
    reasoningTokens:
      later.reasoningTokens ?? (later.outputTokens === earlier.outputTokens ? earlier.reasoningTokens : null),
  };
}
