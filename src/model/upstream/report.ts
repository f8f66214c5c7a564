import { z } from "zod";
import type { RoundCounts } from "../../usage/counts.ts";
import { parseUsd } from "../../usage/money.ts";

export type UpstreamUsage = Pick<
  RoundCounts,
  "inputTokens" | "cachedTokens" | "outputTokens" | "reasoningTokens" | "cacheWriteTokens" | "upstreamCostPicoUsd"
>;

/** A larger figure cannot be one round's count, and its cost would overflow the ledger. */
const count = z.int().min(0).max(1e9);
const maybe = count.nullish().catch(undefined);

const dollars = z.number().min(0).max(1e6).optional().catch(undefined);

const USAGE = z.object({
  prompt_tokens: count,
  completion_tokens: count,
  total_tokens: maybe,
  prompt_tokens_details: z.object({ cached_tokens: maybe, cache_write_tokens: maybe }).nullish().catch(undefined),
  completion_tokens_details: z.object({ reasoning_tokens: maybe }).nullish().catch(undefined),
  prompt_cache_hit_tokens: maybe,
  cached_tokens: maybe,
  reasoning_tokens: maybe,
  cache_read_input_tokens: maybe,
  cache_creation_input_tokens: maybe,
  cost: dollars,
  is_byok: z.unknown().optional(),
  cost_details: z.object({ upstream_inference_cost: dollars }).nullish().catch(undefined),
});

/** With the user's own key at the provider behind it, OpenRouter's `cost` is only its fee. */
function readCost({ cost, is_byok, cost_details }: z.infer<typeof USAGE>): bigint | undefined {
  if (cost === undefined) return undefined;
  const behind = is_byok === true ? (cost_details?.upstream_inference_cost ?? 0) : 0;
  return (parseUsd(cost) ?? 0n) + (parseUsd(behind) ?? 0n);
}

const clampPart = (whole: number, part: number | null | undefined): number | null =>
  typeof part === "number" ? Math.min(part, whole) : null;

/** Some gateways use the names of the Responses API, and some give only the prompt and the total. */
function toChatNames(usage: Partial<Record<string, unknown>>): object {
  const prompt = usage.prompt_tokens ?? usage.input_tokens;
  return {
    ...usage,
    prompt_tokens: prompt,
    completion_tokens:
      usage.completion_tokens ?? usage.output_tokens ?? (Number(usage.total_tokens) - Number(prompt) || null),
    prompt_tokens_details: usage.prompt_tokens_details ?? usage.input_tokens_details,
    completion_tokens_details: usage.completion_tokens_details ?? usage.output_tokens_details,
  };
}

/** Undefined unless both the prompt and the completion follow from it. */
export function parseUsage(given: unknown): UpstreamUsage | undefined {
  const usage = given ? USAGE.safeParse(toChatNames(given)).data : undefined;
  if (usage === undefined) return undefined;
  const { prompt_tokens: prompt, completion_tokens: completion, prompt_tokens_details: details } = usage;
  const cached =
    details?.cached_tokens ?? usage.prompt_cache_hit_tokens ?? usage.cached_tokens ?? usage.cache_read_input_tokens;
  const written = details?.cache_write_tokens ?? usage.cache_creation_input_tokens;
  const reasoning = usage.completion_tokens_details?.reasoning_tokens ?? usage.reasoning_tokens;
  // A total above its two parts shows that a provider has left out its cached tokens, or else its reasoning.
  const leftOut = Math.max((usage.total_tokens ?? 0) - prompt - completion, 0);
  const isInput = leftOut !== reasoning && leftOut === (cached ?? 0) + (written ?? 0);
  const inputTokens = isInput ? prompt + leftOut : prompt;
  const outputTokens = isInput ? completion : completion + leftOut;
  const cachedTokens = clampPart(inputTokens, cached);
  return {
    inputTokens,
    cachedTokens,
    cacheWriteTokens: clampPart(inputTokens - (cachedTokens ?? 0), written) ?? undefined,
    outputTokens,
    reasoningTokens: clampPart(outputTokens, reasoning),
    upstreamCostPicoUsd: readCost(usage),
  };
}

/** The later usage wins. If it only repeats the totals, the earlier details and cost are kept. */
export function mergeUsage(
  earlier: UpstreamUsage | undefined,
  later: UpstreamUsage | undefined,
): UpstreamUsage | undefined {
  if (later === undefined || earlier === undefined) return later ?? earlier;
  const isSameInput = later.inputTokens === earlier.inputTokens;
  const isSameOutput = later.outputTokens === earlier.outputTokens;
  const cacheFrom = later.cachedTokens === null && isSameInput ? earlier : later;
  return {
    ...later,
    cachedTokens: cacheFrom.cachedTokens,
    cacheWriteTokens: cacheFrom.cacheWriteTokens,
    reasoningTokens: later.reasoningTokens ?? (isSameOutput ? earlier.reasoningTokens : null),
    upstreamCostPicoUsd:
      later.upstreamCostPicoUsd ?? (isSameInput && isSameOutput ? earlier.upstreamCostPicoUsd : undefined),
  };
}
