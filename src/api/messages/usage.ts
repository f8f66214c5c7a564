/** Anthropic's input leaves out what is billed as cached, so the two add up to the other APIs' input. */
import type { RunResult } from "../../agent/events.ts";
import { toWireUsage } from "../run/usage.ts";

export const toMessageCounts = (inputTokens: number, cachedTokens: number, outputTokens: number): object => ({
  input_tokens: inputTokens - cachedTokens,
  cache_read_input_tokens: cachedTokens,
  cache_creation_input_tokens: 0,
  cache_creation: null,
  output_tokens: outputTokens,
});

export function toMessageUsage(result: RunResult, model: string): object {
  const { inputTokens, cachedTokens, outputTokens, reasoningTokens, contextTokens } = result.usage;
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
    context_tokens: contextTokens,
    cost_pico_usd,
    iterations: rounds.map(({ input_tokens, billed_cached_tokens, output_tokens, ...rest }) => ({
      type: "message",
      model,
      ...toMessageCounts(input_tokens ?? 0, billed_cached_tokens ?? 0, output_tokens ?? 0),
      ...rest,
    })),
  };
}
