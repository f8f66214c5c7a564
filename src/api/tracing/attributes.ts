/** A run's facts under OpenTelemetry's GenAI conventions. Those that have no name there begin with `harmony.`. */
import type { Attributes } from "@opentelemetry/api";
import type { RoundRecord, RunResult } from "../../agent/events.ts";
import type { PromptSource } from "../../model/prompt.ts";
import { countOrNull } from "../../usage/counts.ts";
import { toDollars } from "../../usage/money.ts";
import type { TracedRun } from "../run/tracer.ts";
import { toWireUsage } from "../run/usage.ts";

export const modelAttributes = ({ model }: TracedRun, operation: string): Attributes => ({
  "gen_ai.operation.name": operation,
  "gen_ai.provider.name": "harmony-runtime",
  "gen_ai.request.model": model,
});

export const requestAttributes = ({ label, request }: TracedRun): Attributes => ({
  "gen_ai.response.id": label.id,
  "gen_ai.request.temperature": request.sampling.temperature,
  "gen_ai.request.top_p": request.sampling.topP,
  "gen_ai.request.max_tokens": request.maxOutputTokens,
  "harmony.api": label.api,
  "harmony.key": label.key ?? undefined,
  "harmony.project": label.project,
});

/** The exact cost is text, since an attribute's number may not hold it. */
const costAttributes = (picoUsd: bigint | string | null): Attributes =>
  picoUsd === null
    ? {}
    : { "harmony.cost_pico_usd": String(picoUsd), "harmony.cost_usd": Number(toDollars(BigInt(picoUsd))) };

/** A count that is not known is left out. */
export const roundAttributes = (round: RoundRecord): Attributes => ({
  "gen_ai.response.model": round.entry?.model,
  "gen_ai.usage.input_tokens": countOrNull(round, round.inputTokens) ?? undefined,
  "gen_ai.usage.cache_read.input_tokens": countOrNull(round, round.billedCachedTokens) ?? undefined,
  "gen_ai.usage.output_tokens": countOrNull(round, round.outputTokens) ?? undefined,
  "gen_ai.usage.reasoning.output_tokens": round.reasoningTokens ?? undefined,
  "harmony.cached_tokens": round.cachedTokens ?? undefined,
  "harmony.outcome": round.outcome,
  "harmony.kind": round.isCompaction ? "compaction" : "generation",
  "harmony.prompt_change": round.promptChange,
  "harmony.repairs": round.repairs.length > 0 ? [...round.repairs] : undefined,
  ...costAttributes(round.costPicoUsd),
});

export const resultAttributes = (result: RunResult): Attributes => ({
  "gen_ai.response.finish_reasons": [result.end.reason],
  "gen_ai.usage.input_tokens": result.usage.inputTokens,
  "gen_ai.usage.cache_read.input_tokens": result.usage.cachedTokens,
  "gen_ai.usage.output_tokens": result.usage.outputTokens,
  "gen_ai.usage.reasoning.output_tokens": result.usage.reasoningTokens,
  "harmony.rounds": result.rounds.length,
  "harmony.answer_forced": result.end.answerForced,
  ...costAttributes(toWireUsage(result).cost_pico_usd),
});

/** What the request added since the model last spoke. The rest of a long history is in the traces before. */
export function inputAttributes(source: PromptSource): Attributes {
  if (source.kind !== "conversation") return {};
  const { turns, instructions } = source.conversation;
  const added = turns.slice(turns.findLastIndex(({ kind }) => kind === "assistant" || kind === "call") + 1);
  const messages = added.map(({ kind, text }) =>
    kind === "result"
      ? { role: "tool", parts: [{ type: "tool_call_response", response: text }] }
      : { role: kind === "user" ? "user" : "system", parts: [{ type: "text", content: text }] },
  );
  return {
    "gen_ai.system_instructions": instructions && JSON.stringify([{ type: "text", content: instructions }]),
    "gen_ai.input.messages": JSON.stringify(messages),
  };
}
