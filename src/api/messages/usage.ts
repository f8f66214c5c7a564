import type { RunResult } from "../../agent/events.ts";
import { runUsage } from "../../usage/counts.ts";
import { toWireUsage } from "../run/usage.ts";

/** Anthropic's input leaves out what is billed as cached, so the two add up to the other APIs' input. */
export const toMessageCounts = (inputTokens: number, cachedTokens: number, outputTokens: number): object => ({
  input_tokens: inputTokens - cachedTokens,
  cache_read_input_tokens: cachedTokens,
  cache_creation_input_tokens: 0,
  cache_creation: null,
  output_tokens: outputTokens,
});

/** Anthropic's totals leave out compaction, and its clients add that from `iterations`. The cost is of all rounds. */
export function toMessageUsage(result: RunResult, model: string): object {
  const answering = result.rounds.filter(({ isCompaction }) => !isCompaction);
  const { inputTokens, cachedTokens, outputTokens, reasoningTokens } = runUsage(answering);
  const { cost_pico_usd, rounds } = toWireUsage(result);
  const calls = (pattern: RegExp): number =>
    result.rounds.filter(({ tool, toolCalls }) => toolCalls > 0 && pattern.test(tool ?? "")).length;
  const browsing = {
    web_search_requests: calls(/^browser\.search$/),
    web_fetch_requests: calls(/^browser\.(?:open|find)$/),
  };
  return {
    ...(calls(/^browser\./) > 0 && { server_tool_use: browsing }),
    ...toMessageCounts(inputTokens, cachedTokens, outputTokens),
    output_tokens_details: { thinking_tokens: reasoningTokens },
    context_tokens: result.usage.contextTokens,
    cost_pico_usd,
    iterations: rounds.map(({ input_tokens, billed_cached_tokens, output_tokens, kind, ...rest }) => ({
      type: kind ?? "message",
      model,
      ...toMessageCounts(input_tokens ?? 0, billed_cached_tokens ?? 0, output_tokens ?? 0),
      ...rest,
    })),
  };
}
