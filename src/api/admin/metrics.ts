/** OpenTelemetry's GenAI metrics, under the names that its Prometheus exporter gives them. */
import { Counter, exponentialBuckets, Histogram, Registry } from "prom-client";
import type { RoundRecord, RunEvent, RunResult } from "../../agent/events.ts";
import { toDollars } from "../../usage/money.ts";

const LABELS: readonly string[] = ["gen_ai_operation_name", "gen_ai_provider_name", "gen_ai_request_model"];

/** The boundaries that the conventions advise. */
const TOKEN_BUCKETS: number[] = exponentialBuckets(1, 4, 14);
const DURATION_BUCKETS: number[] = exponentialBuckets(0.01, 2, 14);
const FIRST_TOKEN_BUCKETS: number[] = [
  0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10,
];
const PER_TOKEN_BUCKETS: number[] = [0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5];

const TOKEN_COUNTERS: readonly (readonly [string, string, (round: RoundRecord) => number])[] = [
  ["input", "Prompt tokens of all rounds, cached ones included.", (round) => round.inputTokens],
  ["cache_read_input", "Prompt tokens billed as cached.", (round) => round.billedCachedTokens],
  ["output", "Generated tokens, reasoning included.", (round) => round.outputTokens],
  ["reasoning_output", "Reasoning tokens.", (round) => round.reasoningTokens ?? 0],
];

type Labels = Readonly<Record<string, string>>;

/** Counts since this process started. The ledger is the lasting record. */
export class Metrics {
  readonly registry: Registry = new Registry();
  readonly #tokens: readonly (readonly [Counter, (round: RoundRecord) => number])[] = TOKEN_COUNTERS.map(
    ([name, help, pick]) => [
      this.#counter(`gen_ai_client_inference_usage_${name}_tokens_total`, help, "gen_ai_token_modality"),
      pick,
    ],
  );
  readonly #rounds: Counter = this.#counter("runtime_rounds_total", "Rounds, by how they ended.", "outcome");
  readonly #sources: Counter = this.#counter(
    "runtime_round_sources_total",
    "Rounds, by where their counts are from and whether their cached tokens are known.",
    "source",
    "cached_tokens",
  );
  readonly #compared: Counter = this.#counter(
    "runtime_upstream_tokens_total",
    "Tokens of the rounds that a provider counted, by its count and by ours.",
    "gen_ai_token_type",
    "counted_by",
  );
  readonly #cost: Counter = this.#counter("runtime_cost_usd_total", "Cost of the rounds that have a price.");
  readonly #usage: Histogram = this.#histogram(
    "gen_ai_client_token_usage",
    "Tokens of a run.",
    TOKEN_BUCKETS,
    "gen_ai_token_type",
  );
  readonly #duration: Histogram = this.#histogram(
    "gen_ai_server_request_duration_seconds",
    "Length of a run.",
    DURATION_BUCKETS,
    "error_type",
  );
  readonly #firstToken: Histogram = this.#histogram(
    "gen_ai_server_time_to_first_token_seconds",
    "From a run's start, queueing included.",
    FIRST_TOKEN_BUCKETS,
  );
  readonly #perToken: Histogram = this.#histogram(
    "gen_ai_server_time_per_output_token_seconds",
    "Mean over a run, after each round's first token.",
    PER_TOKEN_BUCKETS,
  );

  /** Returns a listener for one run's events. */
  observer(api: string, model: { id: string; placement: { device: string } }): (event: RunEvent) => void {
    const labels = {
      gen_ai_operation_name: api === "completions" ? "text_completion" : "chat",
      gen_ai_provider_name: "harmony-runtime",
      gen_ai_request_model: model.id,
    };
    let startedMs = performance.now();
    let queuedMs: number | undefined;
    return (event) => {
      if (event.type === "runStart") startedMs = performance.now();
      if (event.type === "promptAdmitted") queuedMs ??= performance.now() - startedMs;
      if (event.type === "roundEnd") this.#countRound(labels, event.round);
      if (event.type !== "runEnd") return;
      this.#countRun(labels, event.result);
      const times = { queuedMs: queuedMs ?? 0, totalMs: performance.now() - startedMs };
      this.#observeTimes(labels, event.result, times, model.placement.device === "remote");
    };
  }

  /** A round that failed or was cancelled has used tokens too. */
  #countRound(labels: Labels, round: RoundRecord): void {
    for (const [counter, pick] of this.#tokens) counter.inc({ ...labels, gen_ai_token_modality: "text" }, pick(round));
    this.#rounds.inc({ ...labels, outcome: round.outcome });
    const cached_tokens = round.cachedTokens === null ? "unknown" : "known";
    this.#sources.inc({ ...labels, source: round.source, cached_tokens });
    if (round.source === "upstream") this.#compareCounts(labels, round);
    if (round.costPicoUsd !== null) this.#cost.inc(labels, Number(toDollars(round.costPicoUsd)));
  }

  #countRun(labels: Labels, { rounds, usage }: RunResult): void {
    if (rounds.some(({ source }) => source === "unknown")) return;
    this.#usage.observe({ ...labels, gen_ai_token_type: "input" }, usage.inputTokens);
    this.#usage.observe({ ...labels, gen_ai_token_type: "output" }, usage.outputTokens);
  }

  #compareCounts(labels: Labels, round: RoundRecord): void {
    for (const [counted_by, counts] of Object.entries({ upstream: round, runtime: round.own }))
      for (const gen_ai_token_type of ["input", "output"] as const)
        this.#compared.inc({ ...labels, gen_ai_token_type, counted_by }, counts?.[`${gen_ai_token_type}Tokens`] ?? 0);
  }

  #observeTimes(
    labels: Labels,
    { end, rounds: all }: RunResult,
    { queuedMs, totalMs }: Record<"queuedMs" | "totalMs", number>,
    isRemote: boolean,
  ): void {
    // An approved call is a round that generates nothing.
    const rounds = all.filter(({ outputTokens }) => outputTokens > 0);
    const error = end.reason === "failed" ? end.problem.code : end.reason === "cancelled" ? end.reason : undefined;
    this.#duration.observe(error === undefined ? labels : { ...labels, error_type: error }, totalMs / 1000);
    if (error !== undefined || rounds[0] === undefined) return;
    // A remote engine reports admission with its first token, so `queuedMs` already includes the prefill.
    this.#firstToken.observe(labels, (queuedMs + (isRemote ? 0 : rounds[0].prefillMs)) / 1000);
    const steps = rounds.reduce((sum, { outputTokens }) => sum + outputTokens - 1, 0);
    if (steps > 0)
      this.#perToken.observe(labels, rounds.reduce((sum, { decodeMs }) => sum + decodeMs, 0) / steps / 1000);
  }

  #counter(name: string, help: string, ...more: string[]): Counter {
    return new Counter({ name, help, labelNames: [...LABELS, ...more], registers: [this.registry] });
  }

  #histogram(name: string, help: string, buckets: number[], ...more: string[]): Histogram {
    return new Histogram({ name, help, buckets, labelNames: [...LABELS, ...more], registers: [this.registry] });
  }
}
