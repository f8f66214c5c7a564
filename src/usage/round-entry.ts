import type { Content } from "../store/entry.ts";
import { chargeOf, type Price } from "./cost.ts";
import type { CacheRule, RoundUsage } from "./counts.ts";

/** Whose run it is. */
export interface RunLabel {
  /** The id that its client is given. */
  readonly id: string;
  readonly api: string;
  readonly key: string | null;
}

/** What is fixed when a round is opened. */
export interface RoundHeading {
  readonly run: RunLabel;
  /** From 1, through all of a run's choices. */
  readonly round: number;
  readonly choice: number | undefined;
  readonly model: string;
  readonly cacheRule: CacheRule;
}

/** What a round has come to, or would have if it went no further. */
export interface RoundFacts extends RoundUsage {
  readonly outcome: Content["outcome"];
  /** The recipient of the call that the round ended in, if the call was passed on. */
  readonly tool: string | null;
  /** 1 if that is a built-in tool, and it was started. */
  readonly toolCalls: 0 | 1;
  readonly toolMs: number | null;
  readonly repairs: readonly string[];
  /** From admission to the first token, and from there to the last. */
  readonly prefillMs: number;
  readonly decodeMs: number;
}

/** A round that the engine has not admitted has no facts, and has cost nothing. */
export function contentOf(
  { run, round, choice, model, cacheRule }: RoundHeading,
  facts: RoundFacts | undefined,
  price: Price | undefined,
  times: Pick<Content, "started_at" | "ended_at">,
): Content {
  const toolMs = facts?.toolMs ?? null;
  const counted = {
    version: 2 as const,
    run_id: run.id,
    round,
    choice: choice ?? null,
    key: run.key,
    model,
    api: run.api,
    started_at: times.started_at,
    ended_at: times.ended_at,
    prefill_ms: Math.round(facts?.prefillMs ?? 0),
    decode_ms: Math.round(facts?.decodeMs ?? 0),
    outcome: facts?.outcome ?? "interrupted",
    source: facts?.source ?? "engine",
    input_tokens: facts?.inputTokens ?? 0,
    cached_tokens: facts?.cachedTokens ?? 0,
    billed_cached_tokens: facts?.billedCachedTokens ?? 0,
    output_tokens: facts?.outputTokens ?? 0,
    analysis_tokens: facts?.split.analysis ?? 0,
    commentary_tokens: facts?.split.commentary ?? 0,
    final_tokens: facts?.split.final ?? 0,
    framing_tokens: facts?.split.framing ?? 0,
    reasoning_tokens: facts?.reasoningTokens ?? 0,
    tool_output_tokens: facts?.toolOutputTokens ?? 0,
    context_tokens: facts?.contextTokens ?? 0,
    own_input_tokens: null,
    own_output_tokens: null,
    tool: facts?.tool ?? null,
    tool_calls: facts?.toolCalls ?? 0,
    tool_ms: toolMs === null ? null : Math.round(toolMs),
    repairs: [...(facts?.repairs ?? [])],
    cache_rule: cacheRule,
  };
  return Object.assign(counted, chargeOf(counted, price));
}
