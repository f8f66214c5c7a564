/** What must hold of an entry whatever its hash says: the usage contract, and the price. docs/ledger.md lists these. */
import type { Entry } from "../../store/entry.ts";
import { chargeOf, costOf } from "../cost.ts";
import { billedCachedTokens } from "../counts.ts";
import type { PriceBook } from "../prices/price-book.ts";

/** What a round must agree with in the round before it. */
export interface Predecessor extends Pick<Entry, "round" | "choice" | "context_tokens" | "cache_rule" | "key"> {
  /** The prompt that its choice began with. Undefined if that round is not at hand. */
  readonly promptTokens: number | undefined;
}

export function predecessorOf(entry: Entry, before: Predecessor | undefined): Predecessor {
  const { round, choice, context_tokens, cache_rule, key } = entry;
  const inherited = before?.choice === choice ? before.promptTokens : undefined;
  const promptTokens = entry.tool_output_tokens === 0 ? (context_tokens ?? 0) - (entry.output_tokens ?? 0) : inherited;
  return { round, choice, context_tokens, cache_rule, key, promptTokens };
}

const differs = (entry: Entry, field: keyof Entry, expected: unknown, why: string): string | undefined =>
  entry[field] === expected ? undefined : `${field} is ${entry[field]}, and ${why} ${expected}.`;

export function countFault(entry: Entry): string | undefined {
  const { input_tokens: input, output_tokens: output, cached_tokens: cached, round, choice } = entry;
  if ((cached ?? 0) > (input ?? 0)) return `cached_tokens is ${cached}, more than the ${input} input_tokens.`;
  if (entry.ended_at < entry.started_at) return "It ends before it starts.";
  const parts =
    (entry.analysis_tokens ?? 0) +
    (entry.commentary_tokens ?? 0) +
    (entry.final_tokens ?? 0) +
    (entry.framing_tokens ?? 0);
  const billed = billedCachedTokens(cached ?? 0, round === 1, entry.cache_rule);
  const repeatsPrompt = choice !== null && round > 1 && input === 0;
  return (
    differs(entry, "output_tokens", parts, "its four parts make") ??
    differs(entry, "reasoning_tokens", entry.analysis_tokens, "analysis_tokens is") ??
    differs(entry, "billed_cached_tokens", billed, "its cache rule makes that") ??
    (round === 0 ? differs(entry, "context_tokens", 0, "a round 0 has") : undefined) ??
    (repeatsPrompt
      ? undefined
      : differs(entry, "context_tokens", (input ?? 0) + (output ?? 0), "input and output make"))
  );
}

export const openingFault = (entry: Entry): string | undefined =>
  differs(entry, "tool_output_tokens", 0, "a round with none before it has");

export function sequelFault(entry: Entry, before: Predecessor): string | undefined {
  if (entry.round <= before.round) return `Round ${entry.round} of this run has been entered already.`;
  const fault =
    differs(entry, "key", before.key, "the run's earlier round has") ??
    differs(entry, "cache_rule", before.cache_rule, "the run's earlier round has");
  // A process may die before the engine has admitted a round. That round has no counts.
  const neverBegan = entry.outcome === "interrupted" && entry.context_tokens === 0;
  if (fault !== undefined || neverBegan || entry.round === 1 || entry.round > before.round + 1) return fault;
  if (entry.choice !== before.choice) {
    if ((entry.input_tokens ?? 0) > 0 || before.promptTokens === undefined) return undefined;
    const repeated = before.promptTokens + (entry.output_tokens ?? 0);
    return differs(entry, "context_tokens", repeated, "the prompt that was billed already and its output make");
  }
  const appended = (before.context_tokens ?? 0) + (entry.tool_output_tokens ?? 0);
  return differs(entry, "input_tokens", appended, "the round before and tool_output_tokens make");
}

export function costFault(entry: Entry, prices: PriceBook | undefined): string | undefined {
  const fault = differs(entry, "cost_pico_usd", costOf(entry, entry)?.toString() ?? null, "its counts and rates make");
  if (fault !== undefined || prices === undefined) return fault;
  const { price_source: _source, ...charge } = chargeOf(entry, prices(entry.model, entry.started_at));
  return Object.entries(charge)
    .map(([field, value]) => differs(entry, field as keyof Entry, value, "the price file has"))
    .find(Boolean);
}
