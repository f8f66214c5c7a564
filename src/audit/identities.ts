/** Checks of an entry apart from its hash: the usage contract, and the price. docs/ledger.md lists them. */
import type { Entry } from "../store/entry.ts";
import { computeCharge, computeCost } from "../usage/cost.ts";
import { billedCachedTokens, type CountSource, SOURCES } from "../usage/counts.ts";
import type { PriceBook } from "../usage/prices/price-book.ts";
import { countSpentTokens } from "../usage/spending.ts";

/** The fields of a run's previous round that the next is checked against. */
export interface Predecessor
  extends Pick<Entry, "round" | "choice" | "context_tokens" | "cache_rule" | "key" | "kind"> {
  /** The length of the prompt that its choice began with. Undefined if that first round was not read. */
  readonly promptTokens: number | undefined;
}

export function toPredecessor(entry: Entry, before: Predecessor | undefined): Predecessor {
  const { round, choice, context_tokens, cache_rule, key, kind } = entry;
  const inherited = before?.choice === choice ? before.promptTokens : undefined;
  const promptTokens = entry.tool_output_tokens === 0 ? (context_tokens ?? 0) - (entry.output_tokens ?? 0) : inherited;
  return { round, choice, context_tokens, cache_rule, key, kind, promptTokens };
}

const differs = (entry: Entry, field: keyof Entry, expected: unknown, why: string): string | undefined =>
  entry[field] === expected ? undefined : `${field} is ${entry[field]}, and ${why} ${expected}.`;

const SPLIT = ["analysis_tokens", "commentary_tokens", "final_tokens", "framing_tokens"] as const;
const BILLED = ["input_tokens", "billed_cached_tokens", "output_tokens", "context_tokens"] as const;
const OWN = ["own_input_tokens", "own_output_tokens"] as const;

/** Which counts an entry of each source must have, and which it cannot. The rest may be known or not. */
const SHAPES: ReadonlyMap<string, Readonly<Record<"has" | "lacks", readonly (keyof Entry)[]>>> = new Map(
  Object.entries({
    engine: { has: [...BILLED, ...SPLIT, "tool_output_tokens"], lacks: OWN },
    upstream: { has: [...BILLED, ...OWN, "tool_output_tokens"], lacks: SPLIT },
    retokenized: { has: [...BILLED, ...OWN, "tool_output_tokens"], lacks: [...SPLIT, "cached_tokens"] },
    unknown: { has: [...OWN, "tool_output_tokens"], lacks: [...BILLED, ...SPLIT, "cached_tokens", "reasoning_tokens"] },
  } as const satisfies Record<CountSource, object>),
);

function shapeFault(entry: Entry): string | undefined {
  const shape = SHAPES.get(entry.source);
  if (shape === undefined) return `source is ${entry.source}, which is none of ${SOURCES.join(", ")}.`;
  const field =
    shape.has.find((each) => (entry[each] ?? null) === null) ??
    shape.lacks.find((each) => (entry[each] ?? null) !== null);
  return field && `${field} is ${entry[field] ?? null}, which it cannot be when the source is ${entry.source}.`;
}

function sourceFault(entry: Entry): string | undefined {
  if (entry.source === "engine") {
    const parts = SPLIT.reduce((sum, field) => sum + (entry[field] ?? 0), 0);
    return (
      differs(entry, "output_tokens", parts, "its four parts make") ??
      differs(entry, "reasoning_tokens", entry.analysis_tokens, "analysis_tokens is")
    );
  }
  const { output_tokens: output, reasoning_tokens: reasoning } = entry;
  if ((reasoning ?? 0) > (output ?? 0))
    return `reasoning_tokens is ${reasoning}, more than the ${output} output_tokens.`;
  if (entry.source === "unknown") return differs(entry, "own_output_tokens", 0, "a round with nothing to count has");
  if (entry.source === "upstream") return undefined;
  return (
    differs(entry, "input_tokens", entry.own_input_tokens, "our own count is") ??
    differs(entry, "output_tokens", entry.own_output_tokens, "our own count is")
  );
}

function sumFault(entry: Entry): string | undefined {
  const { input_tokens: input, output_tokens: output, cached_tokens: cached, round, choice } = entry;
  if (input === null || output === null) return undefined;
  if ((cached ?? 0) > input) return `cached_tokens is ${cached}, more than the ${input} input_tokens.`;
  if ((cached ?? 0) + (entry.cache_write_tokens ?? 0) > input)
    return `cache_write_tokens is ${entry.cache_write_tokens}, more than the input_tokens that were not cached.`;
  const billed = billedCachedTokens(cached, round === 1, entry.cache_rule);
  const repeatsPrompt = entry.source === "engine" && choice !== null && round > 1 && input === 0;
  return (
    differs(entry, "billed_cached_tokens", billed, "its cache rule makes that") ??
    (round === 0 ? differs(entry, "context_tokens", 0, "a round 0 has") : undefined) ??
    (repeatsPrompt ? undefined : differs(entry, "context_tokens", input + output, "input and output make"))
  );
}

function spendingFault(entry: Entry): string | undefined {
  if (entry.version < 3) return undefined;
  const { input, output, isAsBilled } = countSpentTokens(entry);
  const fault = differs(entry, "spent_tokens", input + output, "its counts make");
  if (fault !== undefined) return fault;
  const cost = entry.cost_pico_usd;
  if (isAsBilled && cost !== null) return differs(entry, "spent_pico_usd", cost, "its cost is");
  const isShort = BigInt(entry.spent_pico_usd ?? 0) < BigInt(cost ?? 0);
  return isShort ? `spent_pico_usd is ${entry.spent_pico_usd}, less than its cost.` : undefined;
}

/** An adjustment is an amount and a reason. It could otherwise hide usage, since its cost follows from nothing. */
function kindFault(entry: Entry): string | undefined {
  if (entry.kind === "compaction" && entry.tool_calls !== 0) return "A compaction calls no tool.";
  if (entry.kind !== "adjustment") return entry.reason ? "It has a reason, which only an adjustment has." : undefined;
  if (entry.reason === null || entry.cost_pico_usd === null) return "An adjustment needs a cost and a reason.";
  return (
    differs(entry, "round", 0, "an adjustment has") ??
    differs(entry, "source", "engine", "an adjustment has") ??
    differs(entry, "tool_calls", 0, "an adjustment has")
  );
}

export function countFault(entry: Entry): string | undefined {
  if (entry.ended_at < entry.started_at) return "It ends before it starts.";
  return kindFault(entry) ?? shapeFault(entry) ?? sourceFault(entry) ?? sumFault(entry);
}

export const firstRoundFault = (entry: Entry): string | undefined =>
  differs(entry, "tool_output_tokens", 0, "a round with none before it has");

/** A prompt that was rendered anew escapes the check against the round before, so its reason must hold. */
function rewriteFault(entry: Entry, before: Predecessor): string | undefined {
  if (!entry.prompt_change) return "It follows a compaction, and has no prompt_change.";
  if (entry.prompt_change === "compacted" && entry.kind !== "compaction" && before.kind !== "compaction")
    return "Its prompt_change is compacted, and neither it nor the round before is a compaction.";
  return differs(entry, "tool_output_tokens", 0, "a prompt that was rendered anew has");
}

export function sequenceFault(entry: Entry, before: Predecessor): string | undefined {
  if (entry.round <= before.round) return `Round ${entry.round} of this run has been entered already.`;
  const fault =
    differs(entry, "key", before.key, "the run's earlier round has") ??
    differs(entry, "cache_rule", before.cache_rule, "the run's earlier round has");
  // A process may die before the engine has admitted a round. That round has no counts.
  const neverBegan = entry.outcome === "interrupted" && entry.context_tokens === 0;
  if (fault !== undefined || neverBegan || entry.round === 1 || entry.round > before.round + 1) return fault;
  if (entry.prompt_change || before.kind === "compaction") return rewriteFault(entry, before);
  // A chat upstream renders each prompt anew, so its rounds need not follow from each other.
  if (entry.source !== "engine") return undefined;
  // A provider may make several calls at once. Each after the first is a round without tokens.
  if (entry.upstream_cost_pico_usd === "0" && entry.context_tokens === 0) return undefined;
  if (entry.choice !== before.choice) {
    if ((entry.input_tokens ?? 0) > 0 || before.promptTokens === undefined) return undefined;
    const repeated = before.promptTokens + (entry.output_tokens ?? 0);
    return differs(entry, "context_tokens", repeated, "the prompt that was billed already and its output make");
  }
  const appended = (before.context_tokens ?? 0) + (entry.tool_output_tokens ?? 0);
  return differs(entry, "input_tokens", appended, "the round before and tool_output_tokens make");
}

export function costFault(entry: Entry, prices: PriceBook | undefined): string | undefined {
  if (entry.kind === "adjustment") return spendingFault(entry);
  const fault = differs(
    entry,
    "cost_pico_usd",
    computeCost(entry, entry)?.toString() ?? null,
    "its counts and rates make",
  );
  return fault ?? (prices && priceFault(entry, prices)) ?? spendingFault(entry);
}

function priceFault(entry: Entry, prices: PriceBook): string | undefined {
  const price = prices(entry.model, entry.started_at);
  const { price_source: _source, ...charge } = computeCharge(entry, price, prices.callRates);
  // A round that its provider priced has no rates to compare.
  if (entry.input_rate_pico_usd === null && entry.upstream_cost_pico_usd)
    return differs(
      entry,
      "cost_pico_usd",
      charge.cost_pico_usd,
      "it came from the provider, while the price file makes",
    );
  return Object.entries(charge)
    .filter(([field]) => field in entry)
    .map(([field, value]) => differs(entry, field as keyof Entry, value, "the price file has"))
    .find(Boolean);
}
