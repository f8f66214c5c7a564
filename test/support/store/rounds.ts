/** Rounds for a ledger, made without a server. This needs no test runner. */
import { Lease } from "../../../src/store/lease.ts";
import { Ledger } from "../../../src/store/ledger.ts";
import { openDatabase } from "../../../src/store/open.ts";

/** $0.075 input, $0.0375 cached and $0.30 output a million. */
export const PRICE = {
  source: "test",
  ...{ input: 75_000n, cached: 37_500n, output: 300_000n, reasoning: 300_000n },
  tools: new Map([["python", 0n]]),
};

export const UNPRICED = {
  price_source: null,
  ...{ input_rate_pico_usd: null, cached_rate_pico_usd: null, output_rate_pico_usd: null },
  ...{ reasoning_rate_pico_usd: null, tool_rate_pico_usd: null, cost_pico_usd: null },
};

const NO_DETAILS = {
  ...{ kind: "generation", prompt_change: null, reason: null, end_user: null, project: null, tags: null },
  ...{ upstream_id: null, upstream_model: null, service_tier: null, upstream_cost_pico_usd: null },
  ...{ cache_write_tokens: null, cache_write_rate_pico_usd: null },
};

/** A round with the fields given, and the others made to agree with them. It is priced at PRICE. */
export function round(given) {
  const ended_at = given.ended_at ?? "2030-05-06T07:08:09.000Z";
  const it = {
    ...{ version: 3, run_id: "resp_1", round: 1, choice: null, key: null, model: "gpt-oss-20b", api: "responses" },
    ...{ started_at: ended_at, ended_at, prefill_ms: 0, decode_ms: 0, outcome: "completed", source: "engine" },
    ...{ input_tokens: 0, cached_tokens: 0, output_tokens: 0, reasoning_tokens: 0, tool_output_tokens: 0 },
    ...{ tool: null, tool_calls: 0, tool_ms: null, repairs: [], cache_rule: "first-round", price_source: "test" },
    ...{ input_rate_pico_usd: "75000", cached_rate_pico_usd: "37500", output_rate_pico_usd: "300000" },
    ...{ reasoning_rate_pico_usd: "300000", tool_rate_pico_usd: given.tool_calls ? "0" : null },
    ...{ own_input_tokens: null, own_output_tokens: null },
    ...((given.version ?? 3) === 3 && NO_DETAILS),
    ...given,
  };
  const cached = it.round === 1 || it.cache_rule === "all-rounds" ? it.cached_tokens : 0;
  const cost = [
    [it.input_tokens - cached, it.input_rate_pico_usd],
    [cached, it.cached_rate_pico_usd],
    [it.output_tokens - it.reasoning_tokens, it.output_rate_pico_usd],
    [it.reasoning_tokens, it.reasoning_rate_pico_usd],
    [it.tool_calls, it.tool_rate_pico_usd],
  ].reduce((sum, [count, rate]) => sum + BigInt(count ?? 0) * BigInt(rate ?? 0), 0n);
  return {
    billed_cached_tokens: cached,
    ...{ analysis_tokens: it.reasoning_tokens, commentary_tokens: 0, framing_tokens: 0 },
    final_tokens: it.output_tokens - it.reasoning_tokens,
    context_tokens: it.input_tokens + it.output_tokens,
    cost_pico_usd: String(cost),
    ...(it.version === 3 && {
      spent_tokens: it.input_tokens + it.output_tokens,
      spent_pico_usd: it.cost_pico_usd ?? String(cost),
    }),
    ...it,
  };
}

/** The run of docs/usage.md: 200 input, 64 cached, 35 output and 15 reasoning tokens, for 11,100,000 + 12,000,000. */
export const workedRun = (given = {}) => [
  round({
    ...{ input_tokens: 80, cached_tokens: 64, output_tokens: 25, reasoning_tokens: 15 },
    ...{ tool: "python", tool_calls: 1, tool_ms: 3, ...given },
  }),
  round({ round: 2, input_tokens: 120, cached_tokens: 104, output_tokens: 10, tool_output_tokens: 15, ...given }),
];

export const opening = (content, most = { tokens: 0, picoUsd: 0n }) => ({
  content,
  isFirst: content.round === 1,
  promptTokens: 0,
  most,
});

/** The ledger of a process that holds a lease. */
export async function writerOn(database) {
  const lease = new Lease(database);
  await lease.take();
  return { database, lease, ledger: new Ledger(database, lease) };
}

/** Enters them in order, a thousand to a commit. */
export async function enter({ ledger }, rounds) {
  let writes = [];
  for (const content of rounds) {
    writes.push(ledger.open(opening(content)), ledger.append(content));
    if (writes.length < 2000) continue;
    await Promise.all(writes);
    writes = [];
  }
  await Promise.all(writes);
}

export async function fillLedger(dataDir, rounds) {
  const database = await openDatabase(dataDir);
  await enter(await writerOn(database), rounds);
  await database.close();
}

/** A chat upstream's round. Unless given, our own count is what was billed, and the provider said nothing of the cache. */
export function chatRound(source, given) {
  const it = round({ source, ...given });
  const billed = ["input", "billed_cached", "output", "reasoning", "context"].map((name) => [`${name}_tokens`, null]);
  return {
    ...it,
    ...{
      analysis_tokens: null,
      commentary_tokens: null,
      final_tokens: null,
      framing_tokens: null,
      cached_tokens: null,
    },
    ...{ own_input_tokens: it.input_tokens, own_output_tokens: it.output_tokens },
    ...(source === "unknown" && { ...Object.fromEntries(billed), cost_pico_usd: null }),
    ...given,
  };
}
