/** Rates inferred from what a provider has charged. They bound budgets where there is no price file, and never make a bill. */
import type { EntryContent } from "../store/entry.ts";
import type { ChargedRound, Ledger } from "../store/ledger.ts";
import type { Price } from "./cost.ts";

const KEPT_SAMPLES: number = 200;
/** How many rounds may end without a cost before dollar budgets are refused for lack of a price. */
const MAX_TRIALS: number = 3;
/** After those, one more may start this often. Otherwise a short outage would shut these keys out until a restart. */
const NEXT_TRIAL_MS: number = 60_000;
/** Below this the samples are too alike to tell one rate from another. */
const LEAST_INDEPENDENCE: number = 1e-9;

/** Uncached input, output and cached input. */
type Triple = readonly [number, number, number];

interface Sample {
  readonly tokens: Triple;
  readonly picoUsd: number;
}

const estimatedPrice = (input: number, output: number): Price => {
  const [inputRate, outputRate] = [BigInt(Math.round(input)), BigInt(Math.round(output))];
  return {
    source: "estimate",
    input: inputRate,
    cached: inputRate,
    output: outputRate,
    reasoning: outputRate,
    tools: new Map(),
  };
};

/** What a budget goes by until the provider has given a cost: $0.15 a million for input, and $0.75 for output. */
export const TRIAL_PRICE: Price = estimatedPrice(150_000, 750_000);

function toSample({ input_tokens, cached_tokens, output_tokens, upstream_cost_pico_usd }: ChargedRound): Sample[] {
  const cached = cached_tokens ?? 0;
  if (!upstream_cost_pico_usd || !output_tokens || (input_tokens ?? 0) <= cached) return [];
  return [{ tokens: [(input_tokens ?? 0) - cached, output_tokens, cached], picoUsd: Number(upstream_cost_pico_usd) }];
}

const eachKind = <T>(compute: (kind: 0 | 1 | 2) => T): readonly [T, T, T] => [compute(0), compute(1), compute(2)];

const determinant = ([a, b, c]: readonly [Triple, Triple, Triple]): number =>
  a[0] * (b[1] * c[2] - b[2] * c[1]) - a[1] * (b[0] * c[2] - b[2] * c[0]) + a[2] * (b[0] * c[1] - b[1] * c[0]);

/** Least squares, by Cramer's rule. Undefined if the samples do not determine the rates. */
function fitRates(samples: readonly Sample[]): Triple | undefined {
  const sum = (term: (sample: Sample) => number): number => samples.reduce((total, each) => total + term(each), 0);
  // The 1 on the diagonal keeps the equations solvable when nothing was ever cached.
  const products = eachKind((row) =>
    eachKind((column) => sum(({ tokens }) => tokens[row] * tokens[column]) || Number(row === column)),
  );
  const costs = eachKind((kind) => sum(({ tokens, picoUsd }) => tokens[kind] * picoUsd));
  const whole = determinant(products);
  if (whole <= LEAST_INDEPENDENCE * products[0][0] * products[1][1] * products[2][2]) return undefined;
  const rates = eachKind((kind) => determinant(eachKind((row) => (row === kind ? costs : products[row]))) / whole);
  return rates[0] > 0 && rates[1] > 0 ? rates : undefined;
}

function estimatePrice(all: readonly Sample[]): Price | undefined {
  // One free round must not make a paid model look free.
  const samples = all.filter(({ picoUsd }) => picoUsd > 0);
  if (samples.length === 0) return all.length === 0 ? undefined : estimatedPrice(0, 0);
  const fitted = fitRates(samples);
  // Output costs between one and ten times what input does, so each round's cost puts a ceiling on both rates.
  const ceiling = (weigh: (input: number, output: number) => number): number =>
    Math.min(...samples.map(({ tokens: [input, output], picoUsd }) => picoUsd / weigh(input, output)));
  const input = ceiling((input, output) => input + output);
  const output = ceiling((input, output) => input / 10 + output);
  return estimatedPrice(Math.min(fitted?.[0] ?? input, input), Math.min(fitted?.[1] ?? output, output));
}

/** What one round's reservation goes by. */
export interface RateQuote {
  readonly price: Price | undefined;
  /** Call once: with the round's entry, or with none if it never began. */
  close(entry: EntryContent | undefined): void;
}

/** Of one model. Until a round has had a cost, keys with a dollar budget send one trial round at a time. */
export class ProviderRates {
  readonly #ledger: Ledger;
  readonly #model: string;
  #samples: Sample[] = [];
  #price: Price | undefined;
  #hasReadLedger: boolean = false;
  #isTrialRunning: boolean = false;
  #trialsLeft: number = MAX_TRIALS;
  #nextTrialAtMs: number = Infinity;

  constructor(ledger: Ledger, model: string) {
    this.#ledger = ledger;
    this.#model = model;
  }

  /** `needsPrice` is for a key with a dollar budget. Undefined if the round has to wait for another's trial. */
  async quote(needsPrice: boolean, now: Date): Promise<RateQuote | undefined> {
    const estimate = await this.#estimate(needsPrice);
    const mayTry = this.#trialsLeft > 0 || now.getTime() >= this.#nextTrialAtMs;
    const isTrial = needsPrice && estimate === undefined && mayTry;
    if (isTrial && this.#isTrialRunning) return undefined;
    this.#isTrialRunning ||= isTrial;
    return {
      price: isTrial ? TRIAL_PRICE : estimate,
      close: (entry) => {
        if (isTrial) this.#isTrialRunning = false;
        if (entry !== undefined) this.#observe(entry, isTrial);
      },
    };
  }

  /** With `isNeeded`, it looks again for costs that another process has recorded. */
  async #estimate(isNeeded: boolean): Promise<Price | undefined> {
    if (!this.#hasReadLedger || (isNeeded && this.#samples.length === 0)) {
      const latest = (await this.#ledger.latestRounds(this.#model)).flatMap(toSample).slice(0, KEPT_SAMPLES);
      this.#hasReadLedger = true;
      if (this.#samples.length === 0) this.#samples = latest;
    }
    this.#price ??= estimatePrice(this.#samples);
    return this.#price;
  }

  #observe(entry: EntryContent, wasTrial: boolean): void {
    const added = toSample(entry);
    if (added.length > 0)
      [this.#samples, this.#price] = [[...added, ...this.#samples].slice(0, KEPT_SAMPLES), undefined];
    // A provider that gives its counts without a cost will never give one.
    else if (entry.source === "upstream" && !entry.upstream_cost_pico_usd && entry.outcome === "completed")
      [this.#trialsLeft, this.#nextTrialAtMs] = [0, Infinity];
    else if (wasTrial) {
      this.#trialsLeft -= 1;
      // One that answers without any counts would otherwise give a free round every minute.
      const wasAnswered = entry.outcome === "completed" && entry.round > 0;
      this.#nextTrialAtMs = wasAnswered ? Infinity : Date.parse(entry.ended_at) + NEXT_TRIAL_MS;
    }
  }
}
